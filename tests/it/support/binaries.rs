//! Gets the control plane's programs: from `KUBEBUILDER_ASSETS`, else conda-forge, else the
//! official releases. Downloads are kept under `target/`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

const KUBERNETES_VERSION: &str = "1.34.3";
const ETCD_VERSION: &str = "3.6.5";
const PROGRAMS: [&str; 5] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// Go's garbage collector takes a good part of these programs' time.
pub const RARE_GC: (&str, &str) = ("GOGC", "400");

pub fn program(name: &str) -> Command {
    static FOLDER: LazyLock<Result<PathBuf, String>> = LazyLock::new(find);
    let mut command =
        Command::new(FOLDER.as_ref().unwrap_or_else(|why| panic!("{why}")).join(name));
    command.env(RARE_GC.0, RARE_GC.1);
    command
}

fn find() -> Result<PathBuf, String> {
    let [conda, releases] =
        ["conda", "releases"].map(|origin| format!("control-plane-{KUBERNETES_VERSION}-{origin}"));
    let [server, client] =
        ["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}"));
    let with = |tool| cached(&conda, |into| from_conda(tool, &[&server, &client, "etcd"], into));
    let ways: [(&str, &dyn Fn() -> Result<PathBuf>); 5] = [
        ("KUBEBUILDER_ASSETS", &from_environment),
        ("micromamba", &|| with("micromamba")),
        ("mamba", &|| with("mamba")),
        ("conda", &|| with("conda")),
        ("official releases", &|| cached(&releases, |into| Releases::official()?.install(into))),
    ];
    let mut failures = String::new();
    for (way, attempt) in ways {
        match attempt().and_then(complete) {
            Ok(folder) => return Ok(folder),
            Err(error) => failures += &format!("\n  {way}: {error:#}"),
        }
    }
    Err(format!(
        "cannot get a Kubernetes control plane:{failures}\nSet KUBEBUILDER_ASSETS to a folder that holds {}, \
         or install micromamba.",
        PROGRAMS.join(", ")
    ))
}

fn complete(folder: PathBuf) -> Result<PathBuf> {
    let missing: Vec<_> =
        PROGRAMS.into_iter().filter(|name| !folder.join(name).is_file()).collect();
    ensure!(missing.is_empty(), "{} lacks {}", folder.display(), missing.join(", "));
    Ok(folder)
}

fn from_environment() -> Result<PathBuf> {
    Ok(std::env::var_os("KUBEBUILDER_ASSETS").context("not set")?.into())
}

/// Installs once, also among several test processes, and starts over after an interrupted try.
pub fn cached(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    let prefix = cache.join(name);
    let done = prefix.join(".installed");
    if !done.exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(&prefix)?;
        File::create(done)?;
    }
    Ok(prefix.join("bin"))
}

pub fn from_conda(tool: &str, packages: &[&str], prefix: &Path) -> Result<()> {
    let flags = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
    run_installer(Command::new(tool).arg("create").args(flags).arg(prefix).args(packages))
}

/// The error is the installer's own message.
pub fn run_installer(command: &mut Command) -> Result<()> {
    let output =
        command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

struct Releases {
    kubernetes: String,
    etcd: String,
    etcd_archive: String,
}

impl Releases {
    fn official() -> Result<Self> {
        let arch = match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            (os, arch) => bail!("Kubernetes publishes no server programs for {os} on {arch}"),
        };
        Ok(Self {
            kubernetes: format!("https://dl.k8s.io/release/v{KUBERNETES_VERSION}/bin/linux/{arch}"),
            etcd: format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD_VERSION}"),
            etcd_archive: format!("etcd-v{ETCD_VERSION}-linux-{arch}.tar.gz"),
        })
    }

    fn install(&self, prefix: &Path) -> Result<()> {
        let client = reqwest::blocking::Client::builder()
            .connect_timeout(Duration::from_secs(20))
            .timeout(Duration::from_secs(900))
            .build()?;
        let get = |url: &str| {
            Ok::<_, anyhow::Error>(client.get(url).send()?.error_for_status()?.bytes()?)
        };
        let verified = |url: String, checksums: String| {
            let (checksums, bytes) = (get(&checksums)?, get(&url)?);
            let digest = format!("{:x}", Sha256::digest(&bytes));
            ensure!(
                String::from_utf8_lossy(&checksums).contains(&digest),
                "{url} does not match its checksum"
            );
            Ok(bytes)
        };
        let bin = prefix.join("bin");
        fs::create_dir_all(&bin)?;
        for name in PROGRAMS.into_iter().filter(|name| *name != "etcd") {
            let url = format!("{}/{name}", self.kubernetes);
            fs::write(bin.join(name), verified(url.clone(), url + ".sha256")?)?;
            fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755))?;
        }
        let archive = verified(
            format!("{}/{}", self.etcd, self.etcd_archive),
            format!("{}/SHA256SUMS", self.etcd),
        )?;
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).entries()? {
            let mut entry = entry?;
            if entry.path()?.ends_with("etcd") {
                entry.unpack(bin.join("etcd"))?;
            }
        }
        Ok(())
    }
}

mod tests {
    use axum::http::Uri;

    use super::*;
    use crate::support::process::Scratch;

    fn etcd_archive() -> Vec<u8> {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
            Vec::new(),
            flate2::Compression::fast(),
        ));
        let mut header = tar::Header::new_gnu();
        header.set_size(4);
        header.set_mode(0o755);
        archive.append_data(&mut header, "etcd-v0-linux/etcd", &b"etcd"[..]).unwrap();
        archive.into_inner().unwrap().finish().unwrap()
    }

    /// A release site in which each program holds its own name. Under `/corrupt`, checksums differ.
    async fn release_file(uri: Uri) -> Vec<u8> {
        let (site, name) = uri.path().rsplit_once('/').unwrap();
        let sum = |bytes: &[u8]| {
            format!("{:x}", Sha256::digest(if site == "/corrupt" { b"other" } else { bytes }))
        };
        match (name, name.strip_suffix(".sha256")) {
            ("etcd.tar.gz", _) => etcd_archive(),
            ("SHA256SUMS", _) => format!("{}  etcd.tar.gz\n", sum(&etcd_archive())).into(),
            (_, Some(program)) => sum(program.as_bytes()).into(),
            (program, None) => program.into(),
        }
    }

    #[test]
    fn releases_are_installed_only_if_they_match_their_checksums() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime
            .spawn(axum::serve(listener, axum::Router::new().fallback(release_file)).into_future());
        let scratch = Scratch::new();
        let install = |site: &str| {
            let url = format!("http://{address}/{site}");
            Releases { kubernetes: url.clone(), etcd: url, etcd_archive: "etcd.tar.gz".into() }
                .install(scratch.path())
        };

        assert!(
            install("corrupt").unwrap_err().to_string().contains("does not match its checksum")
        );
        assert!(
            complete(scratch.path().join("bin"))
                .unwrap_err()
                .to_string()
                .contains("lacks etcd, kube-apiserver")
        );
        install("good").unwrap();
        for name in PROGRAMS {
            let file = scratch.path().join("bin").join(name);
            assert_eq!(fs::read_to_string(&file).unwrap(), name);
            assert_ne!(file.metadata().unwrap().permissions().mode() & 0o100, 0, "{name}");
        }
    }
}
