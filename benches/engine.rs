//! The cost of one review, from bytes to bytes, beside the cost of merely reading the same bytes.

mod workload;

use std::hint::black_box;

use anyhow::{Result, anyhow};
use criterion::{Criterion, Throughput};
use jobpack::{PolicySet, Snapshot, Source, UsageTable, admission};

/// The same as jobpack's own.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let table = Source::new("usage.csv", workload::table(workload::ROWS)?);
    let policies = PolicySet::parse(&[Source::new("policy.yaml", workload::POLICY)])
        .map_err(|errors| anyhow!("{errors:?}"))?;
    let snapshot = Snapshot::new(policies, UsageTable::parse(&table)?.table, "jobpack-system");
    let review = workload::review()?;
    workload::ensure_every_action_ran(&admission::answer(&snapshot, &review).body)?;

    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("review");
    group.throughput(Throughput::Elements(1));
    group.bench_function("answer with every action", |b| {
        b.iter(|| admission::answer(&snapshot, black_box(&review)))
    });
    group.bench_function("serde_json only validating", |b| {
        b.iter(|| serde_json::from_slice::<serde::de::IgnoredAny>(black_box(&review)));
    });
    group.bench_function("serde_json only decoding", |b| {
        b.iter(|| serde_json::from_slice::<serde_json::Value>(black_box(&review)));
    });
    group.finish();

    let mut group = criterion.benchmark_group("table");
    group.throughput(Throughput::Elements(workload::ROWS as u64));
    group.bench_function("parse", |b| b.iter(|| UsageTable::parse(black_box(&table))));
    group.finish();
    criterion.final_summary();
    Ok(())
}
