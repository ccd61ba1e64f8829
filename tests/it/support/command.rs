//! Runs a command to its end.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::process::Command;

use serde_json::Value;

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }
}

pub fn finish(command: &mut Command, stdin: impl AsRef<[u8]>) -> Finished {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(stdin.as_ref()).and_then(|()| input.rewind()).unwrap();
    let output = command
        .stdin(input)
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { code: output.status.code(), stdout, stderr }
}

/// jobpack in the repository's root, free of the developer's own settings. If an argument is
/// `--clock-file=FILE`, it reads the time from there.
pub fn jobpack_command(args: &[impl AsRef<OsStr>]) -> Command {
    fn clock_file(arg: &OsStr) -> Option<&str> {
        arg.to_str()?.strip_prefix("--clock-file=")
    }
    let args = || args.iter().map(AsRef::as_ref);
    let clock = args().find_map(clock_file);
    assert!(clock.is_none() || cfg!(debug_assertions), "only a debug build's clock can be set");
    let mut command = Command::new(env!("CARGO_BIN_EXE_jobpack"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).env_clear();
    command.envs(clock.map(|file| ("JOBPACK_TEST_CLOCK", file)));
    command.args(args().filter(|arg| clock_file(arg).is_none()));
    command
}

pub fn jobpack(args: &[impl AsRef<OsStr>], stdin: impl AsRef<[u8]>) -> Finished {
    finish(&mut jobpack_command(args), stdin)
}

/// The patched pod that `preview` prints for one object.
#[track_caller]
pub fn preview(config: &[&str], object: &Value) -> Value {
    jobpack(&[&["preview", "-o", "json", "-"], config].concat(), object.to_string()).json()
}
