//! From bytes to text, for files and for the entries of Secrets and ConfigMaps alike.

/// Why bytes are not simply text. Its message completes the sentence "The file …".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum EncodingError {
    #[error("is binary, or UTF-16 without a byte order mark. Save it as UTF-8")]
    Binary,
    #[error("is neither UTF-8 nor UTF-16 with a byte order mark. Save it as UTF-8")]
    Malformed,
}

pub struct Decoded {
    /// Without a byte order mark, and with U+FFFD for each malformed sequence.
    pub text: String,
    pub error: Option<EncodingError>,
}

impl Decoded {
    /// For a password or a script, where no character may be lost.
    pub fn exact(self) -> Result<String, EncodingError> {
        self.error.map_or(Ok(self.text), Err)
    }
}

/// Reads UTF-8, or what a byte order mark says: Windows PowerShell's `>` and `Out-File` write UTF-16.
pub fn decode(bytes: &[u8]) -> Decoded {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let error = if text.contains('\0') {
        Some(EncodingError::Binary)
    } else if is_malformed {
        Some(EncodingError::Malformed)
    } else {
        None
    };
    // A tool that took the mark for text, and added its own, leaves a second one.
    Decoded { text: text.trim_start_matches('\u{feff}').into(), error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_in_each_encoding_that_announces_itself() {
        let marked = "\u{feff}größe 😀\r\n";
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
        let twice = format!("\u{feff}{marked}");
        for saved in [marked[3..].into(), marked.into(), twice.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            assert_eq!(decode(&saved).exact().as_deref(), Ok("größe 😀\r\n"));
        }
    }

    #[test]
    fn no_other_encoding_is_guessed() {
        assert_eq!(decode(b"a\0b\0").exact(), Err(EncodingError::Binary));
        assert_eq!(decode(b"\xff\xfe\0\0a\0\0\0").exact(), Err(EncodingError::Binary));
        assert_eq!(decode(b"\xff\xfea\0b").exact(), Err(EncodingError::Malformed));
        let latin1 = decode(b"M\xfcnchen");
        assert_eq!((latin1.text.as_str(), latin1.error), ("M\u{fffd}nchen", Some(EncodingError::Malformed)));
    }
}
