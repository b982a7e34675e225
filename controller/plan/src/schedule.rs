//! What depends on the calendar: maintenance windows and rounds of patching.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan, Zoned};
use kube::ResourceExt;
use winpool_api::automation::MaintenanceWindow;
use winpool_api::{WindowsNodePool, keys};
use winpool_model::duration::or_minutes;
use winpool_model::pool::PoolSpecExt;
use winpool_model::{Reason, StatusMessage};

/// A window lasts a week at most.
const DAYS_AROUND: i64 = 8;

fn openings(window: &MaintenanceWindow, now: Timestamp) -> Result<Vec<Zoned>, jiff::Error> {
    let zone = TimeZone::get(&window.time_zone.0)?;
    let start = jiff::civil::Time::strptime("%H:%M", &window.start.0)?;
    let days = now
        .to_zoned(zone.clone())
        .date()
        .checked_sub(DAYS_AROUND.days())?
        .series(1.day())
        .take(2 * DAYS_AROUND as usize + 1);
    let is_listed = |date: &jiff::civil::Date| {
        window
            .days
            .as_ref()
            .is_none_or(|days| days.iter().any(|day| *day as i8 == date.weekday().to_monday_zero_offset()))
    };
    days.filter(is_listed).map(|date| date.to_datetime(start).to_zoned(zone.clone())).collect()
}

/// Why no voluntary disruption may begin now. A window that cannot be read is never open.
pub fn outside_windows(windows: &[MaintenanceWindow], now: Timestamp) -> Option<StatusMessage> {
    let mut later = vec![];
    let mut fault = None;
    for window in windows {
        let length = or_minutes(Some(&window.duration), 0);
        match openings(window, now) {
            Ok(all)
                if all
                    .iter()
                    .any(|start| (SignedDuration::ZERO..length).contains(&now.duration_since(start.timestamp()))) =>
            {
                return None;
            }
            Ok(all) => later.extend(all.into_iter().filter(|start| start.timestamp() > now)),
            Err(_) => {
                fault = Some(format!(
                    "There is no time zone {}. Correct the WindowsCluster's maintenanceWindows.",
                    window.time_zone.0
                ))
            }
        }
    }
    let until = |next: Zoned| {
        Reason::OutsideWindow
            .message(format!("No maintenance window is open until {}.", next.strftime("%Y-%m-%dT%H:%M:%S%:z (%A, %Q)")))
    };
    fault.map(|fault| Reason::ValidationFailed.message(fault)).or(later.into_iter().min().map(until))
}

/// Names the current round of patching. It is derived from the time and the annotations, so it needs no storing.
pub fn round(pool: &WindowsNodePool, now: Timestamp) -> String {
    let interval = or_minutes(pool.spec.patching().interval.as_ref(), 24 * 60).max(SignedDuration::from_hours(1));
    crate::template::digest(serde_json::json!([
        now.as_second() / interval.as_secs(),
        pool.annotations().get(keys::PATCH),
        pool.retry()
    ]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{at, parse, pool};
    use serde_json::json;

    fn saturday_night(zone: &str, start: &str, now: &str) -> Option<String> {
        let window = parse(json!({"days": ["Saturday"], "start": start, "duration": "4h", "timeZone": zone}));
        outside_windows(&[window], now.parse().unwrap()).map(|why| why.message)
    }

    #[test]
    fn a_window_follows_its_zone_past_midnight_and_says_when_it_opens() {
        let berlin = |now| saturday_night("europe/berlin", "22:00", now);
        assert_eq!(
            [berlin("2027-01-02T21:00:00Z"), berlin("2027-01-03T00:59:59Z"), berlin("2027-07-03T20:00:00Z")],
            [None, None, None]
        );
        assert!(berlin("2027-01-02T20:59:59Z").unwrap().contains("2027-01-02T22:00:00+01:00"));
        assert!(berlin("2027-01-03T01:00:00Z").unwrap().contains("2027-01-09T22:00:00+01:00"));
        assert_eq!(saturday_night("UTC", "2:00", "2027-01-02T02:00:00Z"), None);
        assert!(saturday_night("Europe/Berln", "22:00", "2027-01-02T21:00:00Z").unwrap().contains("no time zone"));
        assert_eq!(outside_windows(&[], at(0)), None);
    }

    /// Also across the changes to and from summer time.
    #[test]
    fn a_window_is_closed_until_exactly_the_time_that_it_names() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let day = random.choice(["Sunday", "Monday", "Saturday"]);
            let zone = random.choice(["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"]);
            let windows = [parse(
                json!({"days": [day], "start": format!("{}:30", random.u8(..24)), "duration": "1h", "timeZone": zone}),
            )];
            let now = at(1_800_000_000 + random.i64(0..40_000_000));
            let Some(message) = outside_windows(&windows, now) else { continue };
            let opening: Timestamp = message.message.split(' ').find_map(|word| word.parse().ok()).unwrap();
            assert!(
                outside_windows(&windows, opening).is_none()
                    && outside_windows(&windows, opening - 1.second()).is_some(),
                "{message}"
            );
            assert!(opening > now && opening.duration_since(now) < SignedDuration::from_hours(169));
        }
    }

    #[test]
    fn a_round_begins_with_the_interval_or_the_annotation() {
        let mut pool = WindowsNodePool::new("win", pool(json!({})));
        let first = round(&pool, at(0));
        assert!(round(&pool, at(86_399)) == first && round(&pool, at(86_400)) != first);
        pool.annotations_mut().insert(keys::PATCH.into(), "now".into());
        assert_ne!(round(&pool, at(0)), first);
    }
}
