//! Each parser reads back what was written, agrees with a simpler way to the same answer, and survives damage.

use crate::{parse, schemas};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use regex_lite::Regex;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::json;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use winpool_api::automation::amount;
use winpool_api::text::{AddressText, CidrText, DurationText, Ipv4Text, PauseText, ReleaseVersion};
use winpool_api::version::Version;
use winpool_model::address::is_forbidden;
use winpool_model::registries::split_image;
use winpool_plan::schedule;
use winpool_plan::settings::Source;
use winpool_samples::{damaged, damaged_text, for_seeds, text, word};
use winpool_windows::logs;

/// What the API server admits.
fn admitted<T: JsonSchema>() -> Regex {
    Regex::new(schemas::pattern(T::json_schema(&mut SchemaGenerator::default()).as_value()).unwrap()).unwrap()
}

#[test]
fn versions() {
    let admitted = admitted::<ReleaseVersion>();
    for_seeds(5000, |random| {
        let (major, patch) = (random.choice([1, 4, 5]).unwrap(), random.bool().then(|| random.u16(..9999)));
        let version = Version { major, minor: random.u16(..999), patch };
        let written = format!("{}{version}", word(random, "vV", 1));
        let suffix = format!("{}{}", random.choice(['-', '+']).unwrap(), text(random, 9));
        assert_eq!([Version::parse(&written), Version::parse(&(written.clone() + &suffix))], [Some(version); 2]);
        let damaged = damaged_text(random, &written);
        match Version::parse(&damaged) {
            Some(read) => assert_eq!(Version::parse(&read.to_string()), Some(read)),
            None => assert!(!admitted.is_match(&damaged), "{damaged}"),
        }
    });
}

/// One that is admitted but not read would mean no limit.
#[test]
fn durations() {
    let (admitted, term, mut taken) = (admitted::<DurationText>(), Regex::new("([0-9.]+)([hms])").unwrap(), 0);
    for_seeds(5000, |random| {
        let units = ["h", "m", "s"].map(|unit| random.bool().then(|| word(random, "00123456789.", 7) + unit));
        let written: String = units.into_iter().flatten().collect();
        let read = DurationText(written.clone()).limit();
        if admitted.is_match(&written) {
            let seconds = |term: regex_lite::Captures| {
                term[1].parse::<f64>().unwrap() * 60_f64.powi("smh".find(&term[2]).unwrap() as i32)
            };
            let expected: f64 = term.captures_iter(&written).map(seconds).sum();
            assert!((read.unwrap_or_default().as_secs_f64() - expected).abs() < 1e-4, "{written}: {read:?}");
            taken += 1;
        }
        assert!(DurationText(damaged_text(random, &written)).limit().is_none_or(|limit| limit.is_positive()));
    });
    assert!(taken > 1000, "{taken}");
}

#[test]
fn quantities() {
    let decimal = ["m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip((0..).map(|power| 1000_i128.pow(power)));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip((1..).map(|power| 1024_i128.pow(power) * 1000));
    let units: Vec<_> = decimal.chain(binary).chain([("e3", 1_000_000), ("E3", 1_000_000)]).collect();
    for_seeds(5000, |random| {
        let ((unit, thousandths), whole, tenths) =
            (random.choice(&units).unwrap(), random.i128(0..99_999), random.i128(0..10));
        let written = format!("{whole}.{tenths}{unit}");
        let expected = ((whole * 10 + tenths) * thousandths / 10).min(i64::MAX.into());
        assert!((i128::from(amount(&written)) - expected).abs() <= 1 + expected / 1_000_000_000_000, "{written}");
        let damaged = damaged_text(random, &written);
        assert!(amount(&damaged) >= 0 || damaged.starts_with('-'), "{damaged}");
    });
}

#[test]
fn pauses() {
    let now: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
    assert!(
        ["9999-12-31T23:59:59Z", "9999-12-31T00:00:00-08:00"]
            .iter()
            .all(|never| PauseText(never.to_string()).holds_at(now))
    );
    for_seeds(2000, |random| {
        let (ahead, hours) = (random.i64(-100_000..100_000), random.i64(-12..13));
        let clock = (now + SignedDuration::from_secs(ahead + hours * 3600)).to_string();
        let written = clock.replace('Z', &format!("{hours:+03}:00"));
        assert_eq!(PauseText(written.clone()).holds_at(now), ahead > 0, "{written}");
        let damaged = PauseText(damaged_text(random, &written));
        assert!(!damaged.holds_at(now) || damaged.end() > Some(now));
    });
}

/// In zones without summer time, a window is plain arithmetic on the minutes of a week.
#[test]
fn maintenance_windows() {
    const WEEK: i64 = 7 * 24 * 60;
    // 1970 began on a Thursday.
    let days = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];
    for_seeds(1000, |random| {
        let (zone, offset) = random.choice([("UTC", 0), ("Asia/Kolkata", 330), ("Pacific/Honolulu", -600)]).unwrap();
        let (opens, length, minute) = (random.i64(0..WEEK), random.i64(1..=WEEK), random.i64(30_000_000..40_000_000));
        let (day, start) = (days[opens as usize / 1440], format!("{}:{:02}", opens % 1440 / 60, opens % 60));
        let closed = |start: &str, zone: &str| {
            let window = json!({"days": [day], "start": start, "duration": format!("{length}m"), "timeZone": zone});
            schedule::outside_windows(&[parse(window)], Timestamp::from_second(minute * 60).unwrap())
        };
        assert_eq!(closed(&start, zone).is_none(), (minute + offset - opens).rem_euclid(WEEK) < length);
        assert!(closed(&damaged_text(random, &start), &format!("{zone}?{}", text(random, 5))).is_some());
    });
}

#[test]
fn image_references() {
    for_seeds(5000, |random| {
        let registry = random.choice(["a.io/", "a.io:5000/", "localhost/", "host:1/", ""]).unwrap();
        let path = (0..random.u8(1..4)).map(|_| format!("r{}", word(random, "ab-_0", 4))).collect::<Vec<_>>().join("/");
        let (tag, digest) =
            (random.bool().then(|| format!("v{}", word(random, "1.-", 4))), random.bool().then_some("sha256:0a"));
        let marked = |mark, part: Option<&str>| part.map(|part| format!("{mark}{part}")).unwrap_or_default();
        let written = format!("{registry}{path}{}{}", marked(':', tag.as_deref()), marked('@', digest));
        let implied = if path.contains('/') { "docker.io/" } else { "docker.io/library/" };
        let repository = format!("{}{path}", if registry.is_empty() { implied } else { registry });
        assert_eq!(split_image(&written), (repository, digest.or(tag.as_deref()).unwrap_or("latest")));
        // As a pool stores it.
        let repository = split_image(&damaged_text(random, &written)).0;
        assert_eq!(split_image(&format!("{repository}:t@sha256:0")), (repository, "sha256:0"));
    });
}

#[test]
fn addresses() {
    let (ipv4, cidr, any) = (admitted::<Ipv4Text>(), admitted::<CidrText>(), admitted::<AddressText>());
    for_seeds(5000, |random| {
        let mut byte = || [0, 169, 224, 239, 240, 254, random.u8(..)][random.usize(..7)];
        let (v4, first) = (Ipv4Addr::new(byte(), byte(), byte(), byte()), random.u16(0xfe00..));
        let expected = matches!(v4.octets(), [169, 254, ..] | [224..=239, ..] | [0, 0, 0, 0]);
        assert_eq!([is_forbidden(v4.into()), is_forbidden(v4.to_ipv6_mapped().into())], [expected; 2], "{v4}");
        let v6 = Ipv6Addr::from_bits(u128::from(first) << 112 | random.u128(..1 << 112));
        assert_eq!(is_forbidden(v6.into()), matches!(first, 0xfe80..=0xfebf | 0xff00..), "{v6}");

        assert!(
            cidr.is_match(&format!("{v4}/{}", random.u8(..=32)))
                && !cidr.is_match(&format!("{v4}/{}", random.u8(33..)))
        );
        let [four, six] = [v4.to_string(), v6.to_string()].map(|written| damaged_text(random, &written));
        assert_eq!(ipv4.is_match(&four), four.parse::<Ipv4Addr>().is_ok(), "{four}");
        assert!([four, six].iter().all(|written| written.parse::<IpAddr>().is_err() || any.is_match(written)));
    });
}

#[test]
fn logs_in_their_frames() {
    for_seeds(1000, |random| {
        let (name, content) = (format!("a{}", word(random, "b-_.0", 9)), text(random, 60));
        let stdout =
            format!("{}winpool-log<{name} {}>\r\nwinpool-logs-end", text(random, 20), BASE64_STANDARD.encode(&content));
        let expected = logs::Log { name, text: content.replace("\r\n", "\n") };
        assert_eq!(logs::parse(stdout.as_bytes(), b""), Ok(vec![expected]));
        let read = logs::parse(&damaged(random, stdout.as_bytes()), b"").unwrap_or_default();
        assert!(read.iter().all(|log| !log.name.starts_with('.') && !log.name.contains(['/', '\\', ' ', '\0'])));
    });
}

#[test]
fn pull_secrets_and_bundles() {
    let holding =
        |bytes: Vec<u8>| Source { kind: "Secret", name: "s".into(), entries: [("entry".into(), bytes)].into() };
    let bundle = rcgen::generate_simple_self_signed(["a".into()]).unwrap().cert.pem();
    for_seeds(1000, |random| {
        let password = format!("{}hunter2", text(random, 20));
        let login = BASE64_STANDARD.encode(format!("me:{password}"));
        let config =
            json!({"auths": {"a.io": {"auth": login}, "https://b.io/v2/": {"username": "me", "password": password}}});
        let read = holding(config.to_string().into()).logins().unwrap();
        assert_eq!([read.of("a.io/x"), read.of("b.io/x")], [Some(login.as_str()); 2]);
        match holding(damaged(random, config.to_string().as_bytes())).logins() {
            Ok(read) => assert!(read.0.values().all(|login| BASE64_STANDARD.decode(login).is_ok())),
            Err(refusal) => assert!(!refusal.message.contains("hunter2")),
        }
        for pem in holding(damaged(random, bundle.as_bytes())).certificates().unwrap_or_default() {
            assert_eq!(holding(pem.clone().into()).certificates(), Ok(vec![pem]));
        }
    });
}
