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
