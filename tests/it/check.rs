//! `jobpack check` and `jobpack schema`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::properties::generate;
use crate::support::command::jobpack;
use crate::support::process::Scratch;
use crate::support::{files_in, in_repository, policy, yaml, yaml_documents};

const SCHEMA: &str = "policies/schema/policy.schema.json";
const HEAD: &str = "apiVersion: jobpack.dev/v1\nkind: Policy\nmetadata:\n  name: mine\nspec:\n";

fn named(name: &str) -> String {
    policy(name, &json!({"protect": {}})).to_string()
}

#[test]
fn a_fault_is_shown_with_file_line_snippet_and_cure_however_the_file_was_saved() {
    let text = format!("# größer\n{HEAD}  binPack:\n    wieght: 5\n");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [
        text.into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        let run = jobpack(&["check", "--policies", "-"], bytes);
        assert_eq!((run.code, &*run.stdout), (Some(1), ""));
        assert_eq!(
            run.stderr,
            "error: unknown key `wieght`\n --> <stdin>:8:5\n  |\n8 |     wieght: 5\n  |     ^^^^^^\n  |\n  \
             = help: did you mean `weight`?\n\n1 error, 0 warnings\n"
        );
    }
}

#[test]
fn a_folder_is_read_as_the_kubelet_mounts_it_and_without_its_subfolders() {
    let scratch = Scratch::new();
    scratch.write("..2026_12_25/a.yaml", named("a"));
    symlink("..2026_12_25", scratch.path().join("..data")).unwrap();
    symlink("..data/a.yaml", scratch.path().join("a.yaml")).unwrap();
    let also_named = scratch.write("b.YML", format!("{}\n---\n{}", named("b"), named("c")));
    for ignored in ["README.md", ".a.yaml.swp", ".hidden.yaml", "examples/d.yaml"] {
        scratch.write(ignored, "not a policy");
    }
    let run = jobpack(
        &["check", "--policies", scratch.path().to_str().unwrap(), "--policies", &also_named],
        "",
    );
    assert_eq!((run.code, &*run.stderr), (Some(0), "3 policies valid, 0 warnings\n"));
}

#[test]
fn unusable_files_are_named_with_the_reason() {
    let scratch = Scratch::new();
    let huge = scratch.write("huge.yaml", format!("{}\n#{}", named("a"), "x".repeat(1 << 20)));
    let empty_folder = scratch.write("folder/notes.txt", "").replace("/notes.txt", "");
    for (args, expected) in [
        (["--policies", "missing.yaml"], "cannot read missing.yaml"),
        (["--policies", &huge], "over the limit of 1 MiB"),
        (["--policies", &empty_folder], "holds no policy file"),
        (["--policies", "docs/examples/cronjob.yaml"], "jobpack.dev/v1"),
        (["--usage", "missing.csv"], "cannot read missing.csv"),
    ] {
        let run = jobpack(&[&["check"][..], &args].concat(), "");
        assert!(run.code == Some(1) && run.stderr.contains(expected), "{args:?}: {run:?}");
    }
}

#[test]
fn a_bad_row_is_an_error_with_its_line() {
    let run = jobpack(
        &["check", "--usage", "-"],
        "namespace,workload,container,cpu\na,b,c,1\na,500,c,500\n",
    );
    assert_eq!(run.code, Some(1));
    assert!(
        run.stderr.contains("--> <stdin>:3:9") && run.stderr.contains("write `500m`"),
        "{}",
        run.stderr
    );
}

#[test]
fn warnings_fail_only_a_strict_check_and_can_be_accepted() {
    let unwise = format!("{HEAD}  protect:\n  spot:\n");
    let run = jobpack(&["check", "--policies", "-"], &unwise);
    assert!(
        run.code == Some(0) && run.stderr.starts_with("warning: policy `mine` sends pods to spot"),
        "{run:?}"
    );

    let strict = |text: &str| jobpack(&["check", "--strict", "--policies", "-"], text).code;
    let accepted = unwise
        .replace("spec:", "  annotations: {jobpack.dev/accept-warnings: spot-with-protect}\nspec:");
    assert_eq!([strict(&unwise), strict(&accepted)], [Some(1), Some(0)]);
}

#[test]
fn a_wrong_call_exits_with_two() {
    for args in [
        &["check", "--nope"][..],
        &["preview"],
        &["preview", "-o", "toml", "-"],
        &["preview", "--policies", "-", "-"],
        &["serve", "--tls-cert", "only.crt"],
        &["serve", "--listen", "8443"],
        &["controller"],
        &["controller", "--kubeconfig", "any", "--start-timeout", "1s"],
        &["release", "--all"],
        &["release", "--kubeconfig", "any"],
        &["sleep", "staging"],
        &["wake", "--kubeconfig", "any"],
        &["wake", "staging", "--all", "--kubeconfig", "any"],
        &["sleep", "staging", "--dry-run", "--wait", "--kubeconfig", "any"],
        &["check", "--at", "tomorrow"],
    ] {
        assert_eq!(jobpack(args, "").code, Some(2), "{args:?}");
    }
}

#[test]
fn the_committed_schema_is_current() {
    let committed = std::fs::read_to_string(in_repository(SCHEMA)).unwrap();
    assert!(jobpack(&["schema"], "").text() == committed, "run `cargo run -- schema > {SCHEMA}`");
}

#[test]
fn the_schema_accepts_what_loads_and_refuses_common_faults() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("policy.json", jobpack(&["schema"], "").json()).unwrap();
    let schema = compiler.compile("policy.json", &mut schemas).unwrap();
    let validate =
        |document: &Value| schemas.validate(document, schema).map_err(|error| format!("{error:#}"));

    let mut files = [files_in("policies", "yaml"), files_in("policies/examples", "yaml")].concat();
    files.extend(
        ["tests/fixtures/every-action.yaml", "docs/examples/off-hours.yaml"].map(in_repository),
    );
    let generated =
        generate::sample(generate::config(), 50).into_iter().flat_map(|config| config.specs);
    for document in files
        .iter()
        .flat_map(|file| yaml_documents(file))
        .chain(generated.map(|spec| policy("a", &spec)))
    {
        assert_eq!(validate(&document), Ok(()), "{document}");
    }
    assert_eq!(validate(&policy("a", &yaml("rightSize: {cpu: 0.5, memory: 1Gi}"))), Ok(()));
    for spec in [
        "binpack: {}",
        "binPack: {weight: 0}",
        "spot: {mode: always}",
        "rightSize: {cpu: {min: 1}}",
    ] {
        assert!(validate(&policy("a", &yaml(spec))).is_err(), "{spec}");
    }
    let mut schedule = yaml_documents(&in_repository("docs/examples/off-hours.yaml")).remove(0);
    schedule["spec"]["drain"] = json!("kill");
    assert!(validate(&schedule).is_err());
}

#[test]
fn the_next_transitions_of_a_schedule_are_printed_in_its_own_zone() {
    let files = ["--policies=policies/jobs.yaml", "--policies=docs/examples/off-hours.yaml"];
    let run = jobpack(&[&["check", "--strict", "--at=2027-03-26"], &files[..]].concat(), "");
    let expected = "staging is asleep until Fri 2027-03-26 07:00 CET\n  wake   Fri 2027-03-26 07:00 CET\n  \
        sleep  Fri 2027-03-26 19:00 CET\n  wake   Mon 2027-03-29 07:00 CEST\n";
    assert!(run.text().starts_with(expected), "{}", run.stdout);
    assert_eq!(run.stderr, "1 policy and 1 schedule valid, 0 warnings\n");
}
