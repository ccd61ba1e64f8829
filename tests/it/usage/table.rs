//! A table that is built again and again.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::{assert_says, build, thrice};
use crate::support::command::jobpack;
use crate::support::history::{HOUR, Run};
use crate::support::process::Scratch;
use crate::support::prometheus::Prometheus;

const OLD: &str = "\
namespace,workload,container,cpu,memory,runs,updated,owner
*,by-hand,*,2,,,,ops
# Team A
team,gone,app,1,,9,2025-09-01T00:00:00Z,
# Grows with the catalogue
team,grown,app,500m,110Mi,9,2025-12-30T00:00:00Z,search
team,monthly,app,1,,3,2025-12-01T00:00:00Z,
team,seldom,app,1,,3,2025-09-01T00:00:00Z,
team,steady,app,550m,110Mi,9,2025-12-30T00:00:00Z,
";
const NEW: &str = "\
namespace,workload,container,cpu,memory,runs,updated,owner
*,by-hand,*,2,,,,ops
team,fresh,app,575m,115Mi,3,2026-01-02T00:00:00Z,
# Team A
# Grows with the catalogue
team,grown,app,2300m,110Mi,3,2026-01-02T00:00:00Z,search
team,monthly,app,1,,3,2025-12-01T00:00:00Z,
team,seldom,app,1,,3,2026-01-02T00:00:00Z,
team,steady,app,550m,110Mi,9,2025-12-30T00:00:00Z,
";

#[test]
fn a_rebuild_changes_only_the_lines_that_matter_and_loses_nothing() {
    let mut runs = [("fresh", 0.5), ("grown", 2.0), ("steady", 0.5), ("seldom", 9.0)]
        .map(|(name, cores)| thrice(name, cores, |run| run))
        .concat();
    runs.pop();
    let (prometheus, scratch) = (Prometheus::with(&runs, &[]), Scratch::new());
    let rebuild = |args: &[&str]| build(&prometheus.url, &[&["--since=6h"], args].concat());

    let file = scratch.write("tables/usage.csv", OLD);
    let run = rebuild(&["--previous", &file]);
    assert_eq!(run.text(), NEW);
    assert_says(&run, 0, "try a longer --since:\n  team seldom app\nExpired:\n  team gone app\n");
    let from_excel = scratch.write("excel.csv", format!("\u{feff}{OLD}# Müller, Zoë\n"));
    assert_eq!(rebuild(&["--previous", &from_excel]).text(), format!("{NEW}# Müller, Zoë\n"));

    let link = format!("{}/link.csv", scratch.path().display());
    std::os::unix::fs::symlink(&file, &link).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    let reader = fs::File::open(&file).unwrap();
    assert_says(
        &rebuild(&["--output", &link]),
        0,
        "1 new, 1 changed, 1 unchanged, 3 kept from before; 1 expired",
    );
    assert_eq!(fs::read_to_string(&file).unwrap(), NEW);
    assert_eq!(std::io::read_to_string(reader).unwrap(), OLD, "it was written in place");
    assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(scratch.path().join("tables")).unwrap().count(), 1);

    assert_says(&rebuild(&["--output", &file]), 0, "0 new, 0 changed");
    assert_eq!(fs::read_to_string(&file).unwrap(), NEW);
    assert!(
        rebuild(&["--previous", &file, "--tolerance=0"]).text().contains("steady,app,575m,115Mi,3")
    );
    assert!(!rebuild(&["--previous", &file, "--expire=20d"]).text().contains("monthly"));

    let gzipped = format!("{file}.gz");
    rebuild(&["--previous", &file, "--output", &gzipped]).text();
    assert!(fs::read(&gzipped).unwrap().starts_with(&[0x1f, 0x8b]));
    assert_says(&jobpack(&["check", "--usage", &gzipped], ""), 0, "6 usage rows valid");

    let slipped = NEW.replace("550m", "550");
    fs::write(&file, &slipped).unwrap();
    assert_says(&rebuild(&["--output", &file]), 1, "usage.csv:9");
    assert_eq!(fs::read_to_string(&file).unwrap(), slipped);
    assert_says(&rebuild(&["--output", &file, "--previous=/dev/null"]), 0, "Wrote 3 rows");
    assert_says(
        &rebuild(&["--output", &format!("{file}.d/usage.csv")]),
        1,
        "cannot write to the folder",
    );
}

#[test]
fn a_gap_in_the_history_is_told_and_lowers_no_row() {
    let seen = thrice("rollup", 0.2, |run| Run { start: run.start - 12.0 * HOUR, ..run });
    let while_unscraped = thrice("rollup", 2.0, |run| Run { owner: None, ..run });
    let (prometheus, scratch) =
        (Prometheus::with(&[seen, while_unscraped].concat(), &[]), Scratch::new());
    let table = "namespace,workload,container,cpu,memory,runs,updated\n\
        team,rollup,app,2,2Gi,168,2026-01-01T00:00:00Z\n";
    let run =
        build(&prometheus.url, &["--since=18h", "--previous", &scratch.write("usage.csv", table)]);
    assert_eq!(run.text(), table);
    assert_says(&run, 0, "1 gap, the longest from 2026-01-02T12:00:00Z to 2026-01-03T00:00:00Z");
    assert_says(&run, 0, "of their usual runs:\n  team rollup app\n");
}
