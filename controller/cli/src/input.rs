//! Files that the user names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use winpool_model::text::{self, EncodingError};

pub const STDIN: &str = "-";

/// The file's text, or `None` if it is larger than `limit`, beyond which nothing is read.
///
/// Malformed bytes become U+FFFD, since a comment in another encoding does no harm.
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Option<String>> {
    let source: Box<dyn Read> = if path == STDIN { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Ok(None);
    }
    let decoded = text::decode(&bytes);
    match decoded.error {
        Some(error @ EncodingError::Binary) => Err(io::Error::new(io::ErrorKind::InvalidData, format!("it {error}"))),
        Some(EncodingError::Malformed) | None => Ok(Some(decoded.text)),
    }
}
