//! A file's text, and locations in it.

use std::fmt;
use std::rc::Rc;

pub struct Source {
    pub name: Rc<str>,
    pub text: String,
}

#[derive(Clone)]
pub struct SourceLocation {
    file: Rc<str>,
    line: u64,
}

/// Not `Debug` or `Display`, since it may be a password.
#[derive(Clone)]
pub struct Located {
    pub text: String,
    pub location: SourceLocation,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.replace("\r\n", "\n").replace('\r', "\n") }
    }

    pub fn location(&self, line: u64) -> SourceLocation {
        SourceLocation { file: self.name.clone(), line }
    }

    /// Trimmed, and without blank lines and comments.
    pub fn lines(&self) -> impl Iterator<Item = (SourceLocation, &str)> {
        let lines = (1..).zip(self.text.lines().map(str::trim));
        let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']));
        lines.map(|(number, line)| (self.location(number), line))
    }

    /// By the first line, since inventories often have no extension. In INI a colon is followed by a port.
    pub fn is_yaml(&self) -> bool {
        self.lines().next().is_some_and(|(_, line)| {
            let mut words = line.split_whitespace();
            line.starts_with(['-', '%', '{'])
                || words.next().is_some_and(|key| key.ends_with(':'))
                || words.next() == Some(":")
        })
    }
}

impl SourceLocation {
    pub fn holds(&self, text: impl Into<String>) -> Located {
        Located { text: text.into(), location: self.clone() }
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}
