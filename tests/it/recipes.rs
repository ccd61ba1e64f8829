//! The shipped policies do what their comments say. The cases are in `policies/tests`.

use crate::support::command::jobpack;
use crate::support::{files_in, in_repository};

#[test]
fn each_passes_a_strict_check_and_all_load_together() {
    for file in [files_in("policies", "yaml"), files_in("policies/examples", "yaml")].concat() {
        jobpack(&["check", "--strict", "--policies", file.to_str().unwrap()], "").text();
    }
    jobpack(&["check", "--policies", "policies", "--policies", "policies/examples"], "").text();
}

#[test]
fn each_has_cases_and_passes_them() {
    for recipe in files_in("policies/examples", "yaml") {
        let cases = in_repository("policies/tests").join(recipe.file_name().unwrap());
        assert!(cases.exists(), "give the recipe its cases in {}", cases.display());
    }
    let run = jobpack(&["test", "policies"], "");
    assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
}
