//! Durations that users may leave unset.

use jiff::SignedDuration;
use winpool_api::text::DurationText;

/// The given duration, or `default_minutes` if it is unset or 0.
pub fn or_minutes(given: Option<&DurationText>, default_minutes: i64) -> SignedDuration {
    given.and_then(DurationText::limit).unwrap_or(SignedDuration::from_mins(default_minutes))
}
