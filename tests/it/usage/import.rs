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
