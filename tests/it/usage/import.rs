//! `usage import` as a command. The formats have unit tests.

use serde_json::json;

use super::assert_says;
use crate::support::command::{jobpack, preview};
use crate::support::job_pod;
use crate::support::process::Scratch;

const KRR: &str = "\
Namespace,Name,Type,Container,CPU Requests Recommended,Memory Requests Recommended
default,report,CronJob,app,0.75,104857600
default,web,Deployment,app,0.5,104857600
";

#[test]
fn an_import_joins_the_rows_that_are_there_and_sizes_a_pod() {
    let scratch = Scratch::new();
    let table = scratch.write(
        "usage.csv",
        "namespace,workload,container,cpu\ndefault,report,app,1\nzoo,feed,*,2\n",
    );
    let utf16: Vec<_> =
        format!("\u{feff}{KRR}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let run = jobpack(&["usage", "import", "-", "--output", &table], utf16);
    assert_says(&run, 0, "No row for 1 container of the kind `Deployment`");
    let expected = "namespace,workload,container,cpu,memory,runs,updated\n\
        default,report,app,750m,100Mi,,\nzoo,feed,*,2,,,\n";
    assert_eq!(std::fs::read_to_string(&table).unwrap(), expected);
    let pod = preview(&["--usage", &table], &job_pod(&json!({})));
    assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], "750m");

    for (input, problem) in [
        (KRR.replace("0.75", "0.5").replace("0.5,104857600\n", "0.5,much\n"), "<stdin>:2"),
        (KRR.replace("CronJob", "StatefulSet"), "no recommendation to import"),
        (
            r#"{"apiVersion": "v1", "kind": "List", "items": []}"#.into(),
            "no recommendation to import",
        ),
    ] {
        assert_says(&jobpack(&["usage", "import", "-", "--output", &table], input), 1, problem);
        assert_eq!(std::fs::read_to_string(&table).unwrap(), expected);
    }
}

#[test]
fn later_runs_find_the_rows_of_jobs_that_end_in_a_uuid_or_that_krr_grouped() {
    const OLD_RUN: &str = "resize-9a41c7e2-60bd-4d38-b1f5-2c8e07d3a964";
    const NEW_RUN: &str = "resize-e3072b5c-d914-47af-86c0-b5f1a8392e7d";
    let krr = "\
Namespace,Name,Type,Container,CPU Requests Recommended,Memory Requests Recommended
default,resize-1f8d3a62-7c05-4b9e-9d24-e6a0c41b7583,Job,app,0.8,104857600
default,resize-b72e90c4-15fa-4e63-a7b8-3d9c5f0e1246,Job,app,0.6,209715200
default,team=video,GroupedJob,app,0.4,104857600
";
    let scratch = Scratch::new();
    let before = format!("namespace,workload,container,cpu\ndefault,{OLD_RUN},app,1200m\n");
    let table = scratch.write("usage.csv", before);
    let run = jobpack(&["usage", "import", "-", "--output", &table], krr);
    assert!(std::fs::read_to_string(&table).unwrap().contains("\ndefault,resize,app,800m,200Mi,"));
    assert_says(&run, 0, "Wrote 3 rows");
    assert_says(&run, 0, "has the annotation `jobpack.dev/workload: team=video`");

    for (job, annotations, expected) in [
        (NEW_RUN, json!({}), "800m"),
        (OLD_RUN, json!({}), "1200m"),
        ("encode", json!({"jobpack.dev/workload": "team=video"}), "400m"),
    ] {
        let mut pod = job_pod(&json!({}));
        pod["metadata"]["ownerReferences"][0]["name"] = job.into();
        pod["metadata"]["annotations"] = annotations;
        let pod = preview(&["--usage", &table], &pod);
        assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], expected, "{job}");
    }
}

#[test]
fn a_table_whose_notes_did_not_decode_is_read_but_not_written_back() {
    let (scratch, stored) =
        (Scratch::new(), b"namespace,workload,container,cpu,note\na,b,c,1,Ren\xe9\n");
    let table = scratch.write("usage.csv", stored);
    jobpack(&["check", "--strict", "--usage", &table], "").text();
    let run = jobpack(&["usage", "import", "-", "--output", &table], KRR);
    assert!(
        run.code == Some(1)
            && run.stderr.contains("usage.csv:2")
            && run.stderr.contains("as UTF-8"),
        "{}",
        run.stderr
    );
    assert_eq!(std::fs::read(&table).unwrap(), stored);
}
