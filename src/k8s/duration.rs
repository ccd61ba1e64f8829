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

/// In whole seconds, as [`parse`] reads it: `45s`, `12m` or `1h30m`.
pub fn format(duration: Duration) -> String {
    let seconds = (duration.as_secs_f64().round() as u64).max(1);
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}

/// As Go's `time.ParseDuration` reads it: no days, no spaces and no spelled-out units.
fn read_go(text: &str) -> Option<kube::core::Duration> {
    let read: kube::core::Duration = text.parse().ok()?;
    // The library also takes several signs, a last `0` with no unit, and more than Go can count.
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_whole = unsigned == "0" || unsigned.ends_with(char::is_alphabetic);
    let fits = i64::try_from(Duration::from(read).as_nanos()).is_ok();
    (is_whole && fits && !unsigned.starts_with(['+', '-'])).then_some(read)
}

/// A duration that Karpenter accepts: in Go's syntax, and above zero.
pub fn parse_go(text: &str) -> Option<Duration> {
    read_go(text).filter(|read| *read > Duration::ZERO).map(Duration::from)
}

/// Whether a value of `do-not-disrupt` plainly asks for no protection, which a typo does not.
pub fn declines_protection(value: &str) -> bool {
    value.eq_ignore_ascii_case("false") || read_go(value).is_some() && parse_go(value).is_none()
}

/// When Karpenter stops heeding a pod's value of `do-not-disrupt`. `None` if it never did.
pub fn end_of_protection(value: &str, started: Option<Timestamp>) -> Option<Timestamp> {
    let length = parse_go(value);
    let end = || started?.checked_add(length?).ok();
    (value == "true" || length.is_some()).then(|| end().unwrap_or(Timestamp::MAX))
}

/// A date, or a time that has no zone, is in UTC.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let in_utc = |time| jiff::tz::Offset::UTC.to_timestamp(time).ok();
    // As spreadsheets and Go write them. Go adds the zone's name, and then a monotonic clock's reading.
    let as_exported = || {
        let words = Vec::from_iter(text.split_whitespace().take(3).filter(|word| *word != "UTC"));
        let text = words.join(" ").replace('/', "-");
        let formats = ["%F %H:%M:%S%.f %z", "%F %H:%M:%S%.f", "%F %H:%M", "%F"];
        let time =
            formats.into_iter().find_map(|format| jiff::fmt::strtime::parse(format, &text).ok())?;
        let has_year_first = time.year() > Some(999);
        time.to_timestamp()
            .ok()
            .or_else(|| in_utc(time.to_datetime().ok()?))
            .filter(|_| has_year_first)
    };
    text.parse().ok().or_else(|| in_utc(text.parse().ok()?)).or_else(as_exported)
}

/// `None` before 1970.
pub fn system_time(time: Timestamp) -> Option<SystemTime> {
    let since_epoch = Duration::from_micros(time.as_microsecond().try_into().ok()?);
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

#[test]
fn a_duration_for_karpenter_is_read_as_go_reads_it() {
    for (text, micros) in [
        ("1h500ms", 3_600_500_000),
        ("3600000ms", 3_600_000_000),
        ("+1h", 3_600_000_000),
        (".25m7.s", 22_000_000),
        ("2us3µs4μs6000ns", 15),
        ("2500000h", 9_000_000_000_000_000),
    ] {
        assert_eq!(parse_go(text), Some(Duration::from_micros(micros)), "{text}");
    }
    for text in ["0", "+0", "0h0m", "-2h", "false", "False"] {
        assert!(parse_go(text).is_none() && declines_protection(text), "{text}");
    }
    for text in
        ["", "+", "7", "2h0", "++2h", "+-2h", "2h-1m", "2d", "2H", "2 h", "2e1s", "2600000h"]
    {
        assert!(parse_go(text).is_none() && !declines_protection(text), "{text}");
    }
}
