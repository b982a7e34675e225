//! YAML as a tree of texts that know their lines.

use super::source::{Located, Source, SourceLocation};
use anyhow::{Result, anyhow};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Error, Spanned};

pub struct Node {
    pub location: SourceLocation,
    pub content: Content,
}

pub enum Content {
    Empty,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Located, Node)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    /// None unless it is a map, or empty.
    pub fn entries(&self) -> Option<&[(Located, Node)]> {
        match &self.content {
            Content::Map(entries) => Some(entries),
            Content::Empty => Some(&[]),
            _ => None,
        }
    }

    /// In any letter case.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()?.iter().find(|(name, _)| name.text.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }
}

/// The documents that are not empty.
pub fn parse(source: &Source) -> Result<Vec<Node>> {
    // A user called "no" or "007" stays text.
    let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true };
    let documents = serde_saphyr::from_multiple_with_options(&source.text, options).map_err(|error| {
        // The parser's own message would quote the file.
        let fault = match error.original_error() {
            Error::DuplicateMappingKey { .. } => "this key is repeated: keep one",
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
                "the YAML is nested more than 64 deep, or expands too far: simplify it"
            }
            _ => "this is not valid YAML: look for a tab, an odd space, a wrong indent or an open quote, here and just above",
        };
        anyhow!("{}: {fault}", source.location(error.location().map_or(1, |location| location.line())))
    })?;
    let nodes = documents.into_iter().map(|document| locate(document, source));
    Ok(nodes.filter(|node| !matches!(node.content, Content::Empty)).collect())
}

fn locate(raw: Spanned<Raw>, source: &Source) -> Node {
    let content = match raw.value {
        Raw::Empty => Content::Empty,
        Raw::Text(text) => Content::Text(text),
        Raw::List(items) => Content::List(items.into_iter().map(|item| locate(item, source)).collect()),
        Raw::Map(entries) => {
            let key = |key: Spanned<String>| source.location(key.defined.line()).holds(key.value);
            Content::Map(entries.into_iter().map(|(name, value)| (key(name), locate(value, source))).collect())
        }
    };
    Node { location: source.location(raw.defined.line()), content }
}

enum Raw {
    Empty,
    Text(String),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! as_text {
    ($($method:ident $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Raw, E> {
            Ok(Raw::Text(value.to_string()))
        })*
    };
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    as_text!(visit_str &str, visit_bool bool, visit_i64 i64, visit_u64 u64, visit_i128 i128, visit_u128 u128, visit_f64 f64);

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("YAML")
    }

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Empty)
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Empty)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
