//! A child process, and what it costs according to `/proc`.

use std::fs;
use std::process::Child;
use std::time::Duration;

use anyhow::{Context, Result};

/// Killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Of all its threads, in user and kernel mode.
pub fn cpu_time(process: u32) -> Result<Duration> {
    const TICK: Duration = Duration::from_millis(10);
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_, after_name) = stat.rsplit_once(") ").context("unexpected /proc format")?;
    let ticks: Result<u32, _> = after_name.split(' ').skip(11).take(2).map(str::parse::<u32>).sum();
    Ok(TICK * ticks?)
}

pub fn peak_resident_mib(process: u32) -> Result<f64> {
    mib(process, "VmHWM")
}

/// An amount of memory in the process's status.
pub fn mib(process: u32, name: &str) -> Result<f64> {
    Ok(status_field(process, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

pub fn status_field(process: u32, name: &str) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))
        .context("this benchmark needs Linux")?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("/proc has no {name}"))?.trim().to_owned())
}
