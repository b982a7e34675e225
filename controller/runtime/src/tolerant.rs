//! Watches that one unreadable object cannot end. An API server stores more than can be read here, such as the last
//! day of 9999 or any depth of nesting, and whoever writes that must not stop the work for everyone else.
//!
//! kube's `DeserializeGuard` does the same but for the depth, past which serde_json gives up a whole listing.

use crate::key::Object;
use futures::future::ready;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::api::ObjectMeta;
use kube::runtime::watcher::{self, Config, Event, watcher};
use kube::{Api, Client, Resource};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use std::borrow::Cow;

/// Well below the 128 at which serde_json gives up the whole answer.
const MAX_DEPTH: u8 = 64;

/// An object that cannot be read stays as it was last seen. None has its managed fields.
pub fn watch<K: Object>(client: Client, config: Config) -> impl Stream<Item = watcher::Result<Event<K>>> + Send {
    let from_new_listing = move || {
        watcher(Api::<Decoded<K>>::all(client.clone()), config.clone())
            // Only a new listing takes such an object out of a store.
            .take_while(|event| ready(!matches!(event, Ok(Event::Delete(Decoded(Err(_)))))))
            .try_filter_map(|event| ready(Ok(readable(event))))
    };
    stream::repeat_with(from_new_listing).flatten()
}

fn readable<K>(event: Event<Decoded<K>>) -> Option<Event<K>> {
    match event {
        Event::Apply(decoded) => decoded.0.ok().map(Event::Apply),
        Event::InitApply(decoded) => decoded.0.ok().map(Event::InitApply),
        Event::Delete(decoded) => decoded.0.ok().map(Event::Delete),
        Event::Init => Some(Event::Init),
        Event::InitDone => Some(Event::InitDone),
    }
}

/// An object, or the metadata of one that cannot be read.
#[derive(Clone, Debug)]
struct Decoded<K>(Result<K, Box<ObjectMeta>>);

impl<'de, K: Object> Deserialize<'de> for Decoded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Shallow(0).deserialize(deserializer)?;
        let [namespace, name, resource_version] =
            ["namespace", "name", "resourceVersion"].map(|field| object["metadata"][field].as_str().map(String::from));
        Ok(Self(serde_json::from_value(object).map_err(|error| {
            tracing::warn!(kind = %K::kind(&()), namespace, name, %error, "an object cannot be read; correct it");
            Box::new(ObjectMeta { namespace, name, resource_version, ..Default::default() })
        })))
    }
}

impl<K: Object> Resource for Decoded<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(fixed: &()) -> Cow<'_, str> {
        K::kind(fixed)
    }

    fn group(fixed: &()) -> Cow<'_, str> {
        K::group(fixed)
    }

    fn version(fixed: &()) -> Cow<'_, str> {
        K::version(fixed)
    }

    fn plural(fixed: &()) -> Cow<'_, str> {
        K::plural(fixed)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|metadata| &**metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|metadata| &mut **metadata, K::meta_mut)
    }
}

/// Reads a value at this depth, with null for what lies too deep. serde_json skips without recursion.
#[derive(Clone, Copy)]
struct Shallow(u8);

impl<'de> DeserializeSeed<'de> for Shallow {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.0 {
            MAX_DEPTH => IgnoredAny::deserialize(deserializer).map(|_| Value::Null),
            _ => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! visit_scalars {
    ($($method:ident $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for Shallow {
    type Value = Value;

    visit_scalars!(visit_str &str, visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64);

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Self(self.0 + 1)).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(name) = entries.next_key::<String>()? {
            if self.0 == 1 && name == "managedFields" {
                entries.next_value::<IgnoredAny>()?;
            } else {
                fields.insert(name, entries.next_value_seed(Self(self.0 + 1))?);
            }
        }
        Ok(fields.into())
    }
}
