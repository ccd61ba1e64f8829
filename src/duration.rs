//! Times and lengths of time as people write them.

use std::time::{Duration, SystemTime};

use jiff::{Span, SpanRelativeTo, Timestamp};

/// Reads `500ms`, `10s`, `1h30m` or `90d`.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let read = || {
        let span: Span = text.parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let zero = (text == "0").then_some(Duration::ZERO);
    zero.or_else(read).ok_or("write a number and a unit, such as 10s, 5m, 12h or 90d")
}

/// Go's syntax, which Karpenter reads: no zero, no days, no spaces and no spelled-out units.
pub fn parse_go(text: &str) -> Option<Duration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut seconds) = (text, 0.0);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        seconds += match (number.parse::<f64>(), unit) {
            (Ok(hours), "h") => hours * 3600.0,
            (Ok(minutes), "m") => minutes * 60.0,
            (Ok(seconds), "s") => seconds,
            _ => return None,
        };
        rest = tail;
    }
    // Go counts nanoseconds in 64 bits.
    (seconds > 0.0 && seconds < 9e9).then(|| Duration::from_secs_f64(seconds))
}

/// When a value of `do-not-disrupt` stops protecting a pod. `None` if it never did.
pub fn end_of_protection(value: &str, started: Option<Timestamp>) -> Option<Timestamp> {
    let length = parse_go(value);
    let end = || started?.checked_add(length?).ok();
    (value == "true" || length.is_some()).then(|| end().unwrap_or(Timestamp::MAX))
}

/// A date, or a time that has no zone, is in UTC.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok())
}

/// `None` before 1970.
pub fn parse_system_time(text: &str) -> Option<SystemTime> {
    let since_epoch = Duration::from_micros(parse_time(text)?.as_microsecond().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

#[test]
fn a_duration_needs_a_unit_of_fixed_length_and_no_sign() {
    for (text, seconds) in [("0", 0.0), ("500ms", 0.5), ("1h30m", 5400.0), ("90d", 7_776_000.0)] {
        assert_eq!(parse(text), Ok(Duration::from_secs_f64(seconds)));
    }
    for text in ["", "10", "-5s", "1mo", "soon"] {
        assert!(parse(text).is_err(), "{text}");
    }
}
