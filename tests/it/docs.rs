//! The manual and the help stay true to the tree and to the commands.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use crate::support::command::{finish, jobpack};
use crate::support::process::Scratch;
use crate::support::{files_in, in_repository};

/// As GitHub makes them of headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
    headings.map(|(_, heading)| heading.replace(is_dropped, "").replace(' ', "-")).collect()
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    for page in ["", "docs", "certs"].into_iter().flat_map(|folder| files_in(folder, "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let leads =
                target.exists() && (anchor.is_empty() || anchors(&target).contains(&anchor.into()));
            assert!(leads, "{link} in {}", page.display());
        }
    }
}

#[test]
fn the_architecture_names_every_module() {
    let page = std::fs::read_to_string(in_repository("docs/architecture.md")).unwrap();
    for file in files_in("src", "rs") {
        let name = file.file_stem().unwrap().to_str().unwrap();
        assert!(["lib", "main"].contains(&name) || page.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = jobpack(&["completions", "bash"], "");
    let complete = |line: &str| {
        let call = format!(
            "COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _jobpack jobpack \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD-1]}}\"
            echo \"${{COMPREPLY[@]}}\""
        );
        finish(&mut Command::new("bash"), format!("{}\n{call}", script.text())).stdout
    };
    assert_eq!(
        [complete("jobpack doc"), complete("jobpack report --ht")],
        ["doctor\n", "--html\n"]
    );
    assert_eq!(
        jobpack(&["--version"], "").text(),
        format!("jobpack {}\n", env!("CARGO_PKG_VERSION"))
    );
}

/// The lines of a page's `sh` blocks that call jobpack and no other program, and that end by themselves.
fn commands_in(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap().replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let needs_more = |line: &str| {
        let command = line.split(" #").next().unwrap();
        ["kubectl", "--prometheus", "jobpack serve"].iter().any(|it| command.contains(it))
    };
    let lines =
        blocks.flat_map(str::lines).filter(|it| it.starts_with("jobpack ") && !needs_more(it));
    lines.map(str::to_owned).collect()
}

#[test]
fn every_command_in_the_docs_works_or_lacks_only_a_cluster() {
    let scratch = Scratch::new();
    for folder in ["docs", "policies"] {
        std::os::unix::fs::symlink(in_repository(folder), scratch.path().join(folder)).unwrap();
    }
    let on_path = Path::new(env!("CARGO_BIN_EXE_jobpack")).parent().unwrap();
    let pages = ["", "docs", "certs"].into_iter().flat_map(|folder| files_in(folder, "md"));
    let mut worked = 0;
    for line in BTreeSet::from_iter(pages.flat_map(|page| commands_in(&page))) {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &line]).current_dir(scratch.path()).env_clear();
        let run = finish(shell.env("PATH", on_path).env("HOME", scratch.path()), "");
        let said = format!("{}{}", run.stdout, run.stderr);
        let lacks_a_cluster = said.contains("cannot use kubectl's configuration");
        assert!(run.code == Some(0) || lacks_a_cluster, "{line}\n{said}");
        worked += usize::from(run.code == Some(0));
    }
    assert!(worked >= 10, "only {worked} commands were found");
}
