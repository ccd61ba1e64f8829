use std::io::Write;

use super::io::table_file;
use super::*;

const CLEAN: &str = "\
namespace,workload,container,cpu,memory,runs,updated
reports,nightly-rollup,app,0.75,1.5Gi,168,2026-12-20T00:00:00Z
data,etl/extract,main,1500m,,42,
";
const CLEAN_ROWS: [&str; 2] =
    ["data etl/extract main 1500m -", "reports nightly-rollup app 750m 1536Mi"];

fn load(bytes: impl AsRef<[u8]>) -> Result<LoadedTable, Diagnostic> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    UsageTable::parse(&table_file::read(file.path())?)
}

fn listing(table: &UsageTable) -> Vec<String> {
    let mut lines = Vec::new();
    for (workload, rows) in &table.layers[0].workloads {
        lines.extend(rows.iter().map(|row| {
            let [cpu, memory] =
                Resource::ALL.map(|r| row.amount(r).map_or("-".into(), |q| r.format(q)));
            format!("{} {workload} {} {cpu} {memory}", row.namespace, row.container)
        }));
    }
    lines.sort();
    lines
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn files_from_spreadsheets_read_as_the_clean_one_does() {
    let european = CLEAN.replace(',', ";").replace('.', ",");
    let variants: [(&str, Vec<u8>); 16] = [
        ("clean", CLEAN.into()),
        ("BOM", format!("\u{feff}{CLEAN}").into()),
        ("UTF-16 LE with tabs", utf16(&CLEAN.replace(',', "\t"), u16::to_le_bytes)),
        ("UTF-16 BE", utf16(CLEAN, u16::to_be_bytes)),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("decimal commas", format!("sep=;\n{european}").into()),
        ("gzip", gzip(&utf16(&european, u16::to_le_bytes))),
        ("padding", CLEAN.replace(',', " \u{a0}, ").replace("1.5Gi", "\"1.5 Gi\"").into()),
        (
            "thousands",
            european
                .replace("1,5Gi;168", "1.610.612.736;1.680")
                .replace("1500m", "1\u{a0}500m")
                .into(),
        ),
        ("empty rows", CLEAN.replace('\n', "\n\n,,,,,,\n  \n").into()),
        ("title", format!("\"CPU, by workload\n,,,\n{CLEAN}").into()),
        ("comment", format!("{CLEAN}# data,old,\"main,1\n").into()),
        ("joined files", format!("{CLEAN}\u{feff}{CLEAN}").into()),
        ("no last line break", CLEAN.trim_end().trim_end_matches(",42,").into()),
        (
            "case, order and extra columns",
            b"Ticket,CPU,\"Owning\nteam\",Container,WORKLOAD,Memory,Namespace,\n\
              #4711,750m,\"Ren\xe9,\n\"\"ops\"\"\",app,nightly-rollup,1536Mi,reports,\n\
              ,\"1,5\",,main,etl/extract,,data,\n"
                .into(),
        ),
    ];
    for (variant, bytes) in variants {
        let loaded = load(bytes).unwrap();
        assert_eq!(listing(&loaded.table), CLEAN_ROWS, "{variant}");
        assert!(loaded.diagnostics.is_empty(), "{variant}: {:?}", loaded.diagnostics);
    }
}

#[test]
fn a_bad_row_is_named_by_its_line_and_costs_only_itself() {
    for (row, finding) in [
        ("a,b,c,500", "write `500m`"),
        ("a,b,c,fast", "is not a quantity"),
        ("a,b,c,-1", "is negative"),
        ("a,b,c,0", "is zero"),
        ("a,b,c,", "neither cpu nor memory"),
        ("a,b,c,1,512", "`512Mi`"),
        ("a,b,c,\"1,500m\"", "write `1500m`"),
        ("#N/A,b,c,1", "cannot be the name of a namespace"),
        ("a,b,c,1,5,1Gi,3,2026-12-20", "more cells than the header"),
        ("a,\"b,c,1", "a quote is not closed"),
        (",b,c,1", "the namespace is empty"),
        ("team-*,b,c,1", "cannot be the name of a namespace"),
        ("a,*,c,1", "`*` does not work in a workload"),
        ("reports,nightly-rollup,app,2", "conflicts with line 2"),
    ] {
        let text = CLEAN.replace("data,", &format!("\r\n{row}\r\n\"data\","));
        let loaded = load(text).unwrap();
        assert_eq!(listing(&loaded.table), CLEAN_ROWS, "{row}");
        assert_eq!((loaded.rejected_rows, loaded.diagnostics.len()), (1, 1), "{row}");
        let message = loaded.diagnostics[0].to_string();
        assert!(message.contains(":4: ") && message.contains(finding), "{row}: {message}");
    }
}

#[test]
fn a_date_that_a_spreadsheet_rewrote_keeps_its_row() {
    let loaded = load(CLEAN.replace("2026-12-20T00:00:00Z", "20.12.2026")).unwrap();
    assert_eq!(listing(&loaded.table), CLEAN_ROWS);
    assert!(matches!(&loaded.diagnostics[..], [warning] if !warning.is_error()));
}

#[test]
fn what_is_doubtful_is_used_with_a_warning() {
    for (text, row, warning) in [
        ("cpu\na,b,c,50", "a b c 50 -", "write `50m`"),
        ("cpu,Memory (Mi)\na,b,c,64,512", "a b c 64 -", "`Memory (Mi)` is ignored"),
    ] {
        let loaded = load(format!("namespace,workload,container,{text}")).unwrap();
        assert_eq!(listing(&loaded.table), [row]);
        assert!(
            matches!(&loaded.diagnostics[..], [only] if !only.is_error() && only.to_string().contains(warning))
        );
    }
}

#[test]
fn three_decimals_are_ambiguous_only_where_a_point_may_mark_thousands() {
    let text = "namespace,workload,container,cpu\na,b,c,250.125m";
    assert_eq!(listing(&load(text).unwrap().table), ["a b c 251m -"]);
    assert_eq!(load(text.replace(',', ";")).unwrap().rejected_rows, 1);
}

#[test]
fn an_unusable_file_says_why() {
    let truncated = gzip(CLEAN.as_bytes())[..40].to_vec();
    for (bytes, finding) in [
        (&b""[..], "has no header"),
        (b"namespace;workload;cpu\na;b;1\n", "lacks `container`"),
        (b"namespace,workload,container,cpu,CPU\n", "has `cpu` twice"),
        (b"PK\x03\x04\0\0", "choose CSV"),
        (&truncated, "cannot read"),
    ] {
        let message = load(bytes).unwrap_err().to_string();
        assert!(message.contains(finding), "{message}");
    }
}

#[test]
fn findings_are_cut_short_but_all_are_counted() {
    let loaded = load(format!("{CLEAN}{}", "a,b,c,500\n".repeat(250))).unwrap();
    assert_eq!((loaded.rejected_rows, loaded.diagnostics.len()), (250, 101));
    assert!(loaded.diagnostics[100].to_string().ends_with("has 150 more bad rows"));
}

#[test]
fn a_table_past_the_row_limit_is_refused() {
    let text = format!("namespace,workload,container,cpu\n{}", "a,b,c,1\n".repeat(1_000_001));
    let message = load(text).unwrap_err().to_string();
    assert!(
        message.contains(":1000002: the table is over the limit of 1,000,000 rows"),
        "{message}"
    );
}

#[test]
fn the_most_specific_row_wins() {
    let by_rank = ["ns,step,app,1", "ns,step,*,2", "*,step,app,3", "*,step,*,4", "ns,family,app,5"];
    for rank in 0..by_rank.len() {
        let rows = by_rank[rank..].join("\n");
        let table = load(format!("namespace,workload,container,cpu\nother,step,app,9\n{rows}"))
            .unwrap()
            .table;
        let found = table.for_pod("ns", &["step", "family"], Default::default()).find(
            "app",
            true,
            Resource::Cpu,
        );
        assert_eq!(Resource::Cpu.format(found.unwrap().value), (rank + 1).to_string());
    }
}
