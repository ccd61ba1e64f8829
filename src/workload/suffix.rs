//! The endings that tell one run's name from the next.

/// The characters that the API server appends to a `generateName`.
const GENERATED_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const GENERATED_LENGTH: usize = 5;
const SHORT_COMMIT: usize = 7;
const SYNC_PHASES: [&str; 6] =
    ["presync", "sync", "postsync", "syncfail", "predelete", "postdelete"];

/// Gives a name without one kind of suffix, if it has that.
type Strip = fn(&str) -> Option<&str>;

pub fn without_run_suffix(name: &str) -> &str {
    shortenings(name).pop().unwrap_or(name)
}

pub(super) fn shortenings(name: &str) -> Vec<&str> {
    shortenings_or(name, |_| None)
}

/// The name as it is, and then with more and more taken off. The whole name comes first because a
/// real ending such as `-https` looks generated, and a table may hold any of them.
///
/// `last_resort` is for a suffix that could well be part of the name, so it is tried only on a name
/// that has no other.
pub(super) fn shortenings_or(name: &str, last_resort: Strip) -> Vec<&str> {
    let ungenerated = without_generated(name);
    let rest = ungenerated.unwrap_or(name);
    let mut names = Vec::from_iter([Some(name), ungenerated].into_iter().flatten());
    // What precedes a schedule's time is the name of a CronJob, even if that ends in a UUID.
    let whole: [Strip; 3] = [without_sync, without_unix_time, without_uuid];
    if let Some(stem) = whole.iter().find_map(|strip| strip(rest)) {
        names.push(stem);
    } else if let Some(stem) = without_date(rest) {
        names.extend([stem].into_iter().chain(without_commit(stem)));
    } else if let Some(stem) = without_commit(rest) {
        names.extend([stem].into_iter().chain(without_date(stem)));
    } else if ungenerated.is_none() {
        names.extend(last_resort(name));
    }
    names.retain(|name| !name.is_empty());
    names
}

/// KubeRay appends `[-raycluster]-XXXXX` to the name of a RayJob, which can have a suffix of its own.
pub(super) fn ray_cluster_shortenings(name: &str) -> Vec<&str> {
    let Some(stem) = without_generated(name) else { return shortenings(name) };
    let job = stem.strip_suffix("-raycluster").unwrap_or(stem);
    [name].into_iter().chain(shortenings(job)).collect()
}

fn without_generated(name: &str) -> Option<&str> {
    strip_suffix(name, GENERATED_LENGTH, |byte| GENERATED_ALPHABET.contains(byte))
}

/// A Helm release's revision, or a build's number, but not a year.
pub(super) fn without_revision(name: &str) -> Option<&str> {
    let (stem, number) = name.rsplit_once('-')?;
    let is_year = number.len() == 4 && number.starts_with("20");
    (is_number(number) && !number.starts_with('0') && !is_year).then_some(stem)
}

/// `argo resubmit --memoized` draws from all letters and digits. A word is no such suffix, even one
/// that ends in a number.
pub(super) fn without_resubmission(name: &str) -> Option<&str> {
    let stem = strip_suffix(name, GENERATED_LENGTH, u8::is_ascii_alphanumeric)?;
    let word = name[stem.len()..].trim_end_matches(|it: char| it.is_ascii_digit());
    word.contains(|it: char| it.is_ascii_digit()).then_some(stem)
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())
}

/// Argo CD appends `REVISION-PHASE-TIME` to a hook's `generateName`. The revision is cut to the length
/// of a short commit, but may be a chart's version.
fn without_sync(name: &str) -> Option<&str> {
    let (rest, phase) = strip_suffix(name, 10, u8::is_ascii_digit)?.rsplit_once('-')?;
    let (stem, revision) = rest.rsplit_once('-').unwrap_or(("", rest));
    let is_revision = revision.is_empty() || revision.contains(|it: char| it.is_ascii_digit());
    if !SYNC_PHASES.contains(&phase) {
        None
    } else if revision.len() <= SHORT_COMMIT {
        (is_revision || revision.len() == SHORT_COMMIT && is_hex(revision)).then_some(stem)
    } else {
        let (stem, commit) = rest.split_at_checked(rest.len() - SHORT_COMMIT)?;
        is_hex(commit).then_some(stem)
    }
}

/// A CronJob appends minutes, a CronWorkflow seconds, and Spark's operator up to nanoseconds.
fn without_unix_time(name: &str) -> Option<&str> {
    let (stem, time) = name.rsplit_once('-')?;
    let is_time = is_number(time) && [8, 10, 13, 16, 19].contains(&time.len());
    (is_time && !is_date(time)).then_some(stem)
}

fn without_uuid(name: &str) -> Option<&str> {
    without_hex_groups(name, &[8, 4, 4, 4, 12])
}

fn without_hex_groups<'a>(name: &'a str, lengths: &[usize]) -> Option<&'a str> {
    lengths
        .iter()
        .try_rfold(name, |name, length| strip_suffix(name, *length, u8::is_ascii_hexdigit))
}

fn without_date(name: &str) -> Option<&str> {
    let mut splits = name.match_indices("-20").map(|(at, _)| (&name[..at], &name[at + 1..]));
    splits.find(|(_, suffix)| is_date(suffix)).map(|(stem, _)| stem)
}

/// Of this century, with or without separators, and perhaps with a time of day.
fn is_date(text: &str) -> bool {
    let is_separator = |it| matches!(it, '-' | '_' | '.' | 't' | 'T' | 'z' | 'Z');
    let digits = text.replace(is_separator, "");
    let is_within = |at: usize, last: u8| {
        digits[at..at + 2].parse().is_ok_and(|number| (1..=last).contains(&number))
    };
    is_number(&digits)
        && [8, 10, 12, 14, 17].contains(&digits.len())
        && digits.starts_with("20")
        && is_within(4, 12)
        && is_within(6, 31)
}

/// Or any other hash. Words such as `defaced` have no digit.
fn without_commit(name: &str) -> Option<&str> {
    let (stem, hash) = name.rsplit_once('-')?;
    let is_hash =
        hash.len() >= SHORT_COMMIT && is_hex(hash) && hash.contains(|it: char| it.is_ascii_digit());
    let ends_a_uuid = without_hex_groups(stem, &[4, 4, 4]).is_some();
    (is_hash && !ends_a_uuid).then_some(stem)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|it| it.is_ascii_hexdigit())
}

/// The name without a dash and `length` characters of a kind.
fn strip_suffix(name: &str, length: usize, is_of_kind: impl Fn(&u8) -> bool) -> Option<&str> {
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(length)?)?;
    stem.strip_suffix('-').filter(|_| suffix.as_bytes().iter().all(is_of_kind))
}
