//! The twin test: the same cluster and the same pods, once with a plain install and once with none.
//!
//! To search further, run `PROPTEST_CASES=10000 cargo test --lib twin`.

mod generate;
mod promise;

use std::cell::Cell;

use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

use self::generate::Case;
use self::promise::Twins;
use super::comparison::Study;
use super::scenario::Scenario;
use crate::input::source::Source;
use crate::usage::UsageTable;

const CASES: u32 = 200;

fn play(case: &Case, policy: &str) -> Twins {
    let policies = vec![Source::new("policy.yaml", policy)];
    let study = Study::new(case.trace(), policies, UsageTable::default(), case.model()).unwrap();
    let [without, with] =
        [Scenario::Spread, Scenario::Jobpack].map(|it| study.play(it, &|| {}).unwrap());
    Twins { study, without, with }
}

fn keeps_the_promise(policy: &str) {
    let is_set = |variable| std::env::var_os(variable).is_some();
    let given = Config::default();
    let config = Config {
        cases: if is_set("PROPTEST_CASES") { given.cases } else { CASES },
        rng_seed: if is_set("PROPTEST_RNG_SEED") { given.rng_seed } else { RngSeed::Fixed(1) },
        failure_persistence: None,
        ..given
    };
    let saved = Cell::new(0.0);
    let outcome = TestRunner::new(config).run(&generate::cases(), |case| {
        let twins = play(&case, policy);
        twins
            .comparable_node_hours(&case)
            .inspect(|[before, now]| saved.update(|it| it + before - now));
        twins.check(&case).map_err(TestCaseError::fail)
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(saved.get() > 0.0, "cost: all cases together take {} more node-hours", -saved.get());
}

#[test]
fn the_default_policy_is_never_worse_than_no_jobpack() {
    keeps_the_promise(include_str!("../../policies/jobs.yaml"));
}

#[test]
fn lowering_requests_is_never_worse_than_no_jobpack() {
    keeps_the_promise(include_str!("../../policies/examples/lean.yaml"));
}

#[test]
fn pods_that_cannot_wait_get_all_their_nodes_in_time() {
    for case in generate::rare_cases() {
        let twins = play(&case, include_str!("../../policies/jobs.yaml"));
        assert_eq!(twins.check(&case), Ok(()), "{case:?}");
    }
}
