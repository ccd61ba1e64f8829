//! Gets helm, Prometheus and promtool: from `PATH`, else from a package unpacked under `target/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::binaries::{cached, from_conda, run_installer};

pub fn helm() -> Command {
    find("helm", ["micromamba", "mamba", "conda"], |tool, into| {
        from_conda(tool, &["kubernetes-helm"], into)
    })
}

/// conda-forge's Prometheus lacks it. Newer Debians give it a package of its own.
pub fn promtool() -> Command {
    find("promtool", ["promtool", "prometheus"], from_debian)
}

pub fn prometheus() -> Command {
    find("prometheus", ["prometheus"], from_debian)
}

fn find<const N: usize>(
    name: &str,
    ways: [&str; N],
    install: fn(&str, &Path) -> Result<()>,
) -> Command {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path =
        std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    let mut failures = String::new();
    let mut attempt = |way| -> Option<PathBuf> {
        let installed = cached(name, |into| {
            install(way, into)?;
            ensure!(into.join("bin").join(name).is_file(), "it has no {name}");
            Ok(())
        });
        Some(
            installed
                .inspect_err(|error| failures += &format!("\n  {way}: {error:#}"))
                .ok()?
                .join(name),
        )
    };
    let found = on_path.or_else(|| ways.into_iter().find_map(&mut attempt));
    Command::new(found.unwrap_or_else(|| panic!("cannot get {name}; put it on PATH:{failures}")))
}

/// With package lists of its own, so that it needs no root and starts no service.
fn from_debian(package: &str, prefix: &Path) -> Result<()> {
    let [state, download] = [tempfile::tempdir()?, tempfile::tempdir()?];
    fs::create_dir(state.path().join("partial"))?;
    let options = ["Dir::State::Lists", "Dir::Cache"]
        .map(|key| format!("-o{key}={}", state.path().display()));
    for action in [&["update"][..], &["download", package]] {
        run_installer(Command::new("apt-get").current_dir(&download).args(&options).args(action))?;
    }
    let archive = fs::read_dir(&download)?.next().context("nothing was downloaded")??.path();
    run_installer(Command::new("dpkg-deb").arg("--extract").arg(archive).arg(prefix))?;
    Ok(fs::rename(prefix.join("usr/bin"), prefix.join("bin"))?)
}
