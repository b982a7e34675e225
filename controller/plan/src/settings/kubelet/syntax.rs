//! The forms of text that the kubelet parses, as Go and Kubernetes define them.

use std::net::IpAddr;
use winpool_model::quantity::Quantity;

#[derive(Clone, Copy)]
pub struct Syntax {
    /// Completes "must be".
    pub expected: &'static str,
    pub accepts: fn(&str) -> bool,
}

pub const DURATION: Syntax =
    Syntax { expected: "a duration such as 90s, 5m or 48h", accepts: |text| seconds(text).is_some() };
pub const PERIOD: Syntax = Syntax {
    expected: "a duration such as 90s, 5m or 48h, and not negative",
    accepts: |text| seconds(text).is_some_and(|seconds| seconds >= 0.0),
};
pub const SHUTDOWN_PERIOD: Syntax = Syntax {
    expected: "a duration of 1s or more, or 0s",
    accepts: |text| seconds(text).is_some_and(|seconds| seconds == 0.0 || seconds >= 1.0),
};
pub const LOG_INTERVAL: Syntax = Syntax {
    expected: "a duration of 3s or more",
    accepts: |text| seconds(text).is_some_and(|seconds| seconds >= 3.0),
};
pub const BACK_OFF: Syntax = Syntax {
    expected: "a duration from 1s to 300s",
    accepts: |text| seconds(text).is_some_and(|seconds| (1.0..=300.0).contains(&seconds)),
};
pub const QUOTA_PERIOD: Syntax = Syntax {
    expected: "a duration from 1ms to 1s",
    accepts: |text| seconds(text).is_some_and(|seconds| (0.001..=1.0).contains(&seconds)),
};

pub const AMOUNT: Syntax = Syntax {
    expected: "a quantity such as 500m or 2Gi, and not negative",
    accepts: |text| Quantity::parse(text).is_some_and(|amount| amount.as_f64() >= 0.0),
};
pub const POSITIVE_AMOUNT: Syntax = Syntax {
    expected: "a quantity above 0, such as 2Gi",
    accepts: |text| Quantity::parse(text).is_some_and(|amount| amount.as_f64() > 0.0),
};
pub const LOG_SIZE: Syntax = Syntax {
    expected: "a size without a fraction, such as 50Mi",
    accepts: |text| text.is_empty() || Quantity::parse(text).is_some_and(Quantity::is_int64),
};
pub const THRESHOLD: Syntax = Syntax {
    expected: "a quantity above 0, such as 500Mi, or a percentage from 0% to 100%",
    accepts: |text| {
        percentage(text).is_some_and(|share| (0.0..=100.0).contains(&share)) || (POSITIVE_AMOUNT.accepts)(text)
    },
};
pub const RECLAIM: Syntax = Syntax {
    expected: "a quantity such as 500Mi, or a percentage above 0%",
    accepts: |text| percentage(text).is_some_and(|share| share > 0.0) || (AMOUNT.accepts)(text),
};

pub const ADDRESS: Syntax = Syntax { expected: "an IP address", accepts: |text| text.parse::<IpAddr>().is_ok() };
pub const ADDRESS_OR_EMPTY: Syntax = Syntax { accepts: |text| text.is_empty() || (ADDRESS.accepts)(text), ..ADDRESS };
pub const NOT_EMPTY: Syntax = Syntax { expected: "text that is not empty", accepts: |text| !text.is_empty() };
pub const SWITCH: Syntax = Syntax { expected: r#""true" or "false""#, accepts: |text| switch(text).is_some() };
pub const NUMA_NODES: Syntax =
    Syntax { expected: r#""8" or more"#, accepts: |text| text.parse().is_ok_and(|nodes: i64| nodes >= 8) };
pub const CPU_SET: Syntax = Syntax {
    expected: "a list of processors without spaces, such as 0-1,4",
    accepts: |text| text.is_empty() || text.split(',').all(is_cpu_range),
};
pub const FILE_PATTERN: Syntax = Syntax {
    expected: "a pattern without '=' or ',', such as kubelet*",
    accepts: |text| !text.is_empty() && !text.contains(['=', ',']),
};
pub const LOG_FOLDER: Syntax = Syntax {
    expected: r"a path in ASCII, without '..' or a last '\', such as D:\logs\pods",
    accepts: |text| text.is_ascii() && (is_relative(text) || is_clean_and_absolute(text)),
};
pub const ENDPOINT: Syntax = Syntax { expected: "HOST:PORT, without http:// or https://", accepts: is_grpc_endpoint };
pub const IMAGE_PATTERN: Syntax = Syntax {
    expected: "an image's name without a tag or digest, or a prefix such as example.com/team/*",
    accepts: is_image_pattern,
};
pub const CIPHER_SUITE: Syntax = Syntax {
    expected: "a cipher suite by its IANA name, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    accepts: |text| TLS_13_SUITES.contains(&text) || OLDER_SUITES.contains(&text),
};

pub const TLS_13_SUITES: [&str; 3] =
    ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"];
const OLDER_SUITES: [&str; 24] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_RSA_WITH_RC4_128_SHA",
];

fn without_sign(text: &str) -> (f64, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn is_of_number(character: char) -> bool {
    character.is_ascii_digit() || character == '.'
}

/// The decimal number at the start, and what follows it.
fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.find(|character| !is_of_number(character)).unwrap_or(text.len()))
}

/// Go's `time.ParseDuration`, which has no days and takes no spaces.
pub fn seconds(text: &str) -> Option<f64> {
    let (sign, mut rest) = without_sign(text);
    if rest == "0" {
        return Some(0.0);
    }
    let mut nanoseconds = 0.0;
    loop {
        let (number, after) = split_number(rest);
        let unit;
        (unit, rest) = after.split_at(after.find(is_of_number).unwrap_or(after.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        nanoseconds += number.parse::<f64>().ok()? * scale;
        if rest.is_empty() {
            return (nanoseconds <= i64::MAX as f64).then_some(sign * nanoseconds.round() / 1e9);
        }
    }
}

fn percentage(text: &str) -> Option<f64> {
    text.strip_suffix('%')?.trim_end_matches('%').parse().ok()
}

/// Go's `strconv.ParseBool`.
pub fn switch(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn is_cpu_range(text: &str) -> bool {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    matches!((first.parse::<u32>(), last.parse::<u32>()), (Ok(first), Ok(last)) if first <= last)
}

/// The kubelet looks for such a path in its configuration's folder, `C:\winpool\config`.
fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '\\']) && !path.contains(':')
}

fn is_clean_and_absolute(path: &str) -> bool {
    let path = path.replace('\\', "/");
    let without_drive =
        path.strip_prefix(|letter: char| letter.is_ascii_alphabetic()).and_then(|rest| rest.strip_prefix(":/"));
    let below_root = without_drive.or(path.strip_prefix("//")).or(path.strip_prefix('/'));
    below_root.is_some_and(|rest| rest.is_empty() || rest.split('/').all(|part| !["", ".", ".."].contains(&part)))
}

/// Whether only SYSTEM and Administrators can write there. Windows drops the dots and spaces that end a name, so no
/// part may end in one.
pub fn is_below_winpool(path: &str) -> bool {
    let path = path.replace('/', r"\").to_ascii_lowercase();
    let below = path.strip_prefix(r"c:\winpool\").unwrap_or(&path);
    !below.is_empty() && is_relative(below) && below.split('\\').all(|part| part == "." || !part.ends_with(['.', ' ']))
}

fn is_grpc_endpoint(text: &str) -> bool {
    let (scheme, rest) = if text.contains("//") { text.split_once("://").unwrap_or_default() } else { ("dns", text) };
    let authority = rest.split('/').next().unwrap_or_default();
    let after_host = authority.rsplit(']').next().unwrap_or_default();
    let port = after_host.rsplit_once(':').map_or("", |(_, port)| port);
    ["dns", "unix", "unix-abstract"].contains(&scheme.to_ascii_lowercase().as_str())
        && !authority.contains(char::is_whitespace)
        && port.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_image_pattern(text: &str) -> bool {
    if let Some(prefix) = text.strip_suffix("/*") {
        return !prefix.is_empty() && !prefix.contains('*') && prefix.trim_start() == prefix;
    }
    let (registry, path) = text.split_once('/').unwrap_or(("", text));
    let is_of_name = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '.' | '_' | '-');
    !registry.contains(['*', '@', ' ']) && path.split('/').all(|part| !part.is_empty() && part.chars().all(is_of_name))
}
