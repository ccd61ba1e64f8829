//! The time that schedules and `doctor` go by.

use jiff::Timestamp;

/// In whole seconds. Tests cannot wait for Friday night, so a debug build takes the time from the file that
/// `JOBPACK_TEST_CLOCK` names.
pub fn now() -> Timestamp {
    let file = std::env::var_os("JOBPACK_TEST_CLOCK").filter(|_| cfg!(debug_assertions));
    let set = file.and_then(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    let now = set.unwrap_or_else(Timestamp::now);
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}
