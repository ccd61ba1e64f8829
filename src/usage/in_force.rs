//! The rows of several tables, without the values that an earlier table overrides.

use serde::Serialize;

use super::size_class::{SEPARATOR, SizeClass};
use super::{Row, UsageTable};
use crate::k8s::duration;
use crate::k8s::quantity::Resource;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RowInForce<'a> {
    pub namespace: &'a str,
    pub workload: &'a str,
    pub container: &'a str,
    pub source: &'a str,
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub duration: Option<String>,
    /// Of a learned row.
    pub runs: Option<usize>,
    /// No run has succeeded with all the CPU that it wanted.
    #[serde(rename = "lowerBound")]
    pub is_lower_bound: bool,
}

const VALUES: [fn(&Row) -> Option<String>; 3] = [
    |row| Some(Resource::Cpu.format_amount(row.cpu?)),
    |row| Some(Resource::Memory.format_amount(row.memory?)),
    |row| row.duration.map(duration::format),
];

impl UsageTable {
    /// Sorted by namespace, workload and container.
    pub(crate) fn in_force(&self) -> Vec<RowInForce<'_>> {
        let mut all = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            let (earlier, source) = (Self { layers: self.layers[..index].into() }, &*layer.source);
            for (workload, rows) in &layer.workloads {
                let name = workload.rsplit_once(SEPARATOR).map_or(&**workload, |(name, _)| name);
                for row in rows {
                    let (namespace, container) = row.key();
                    let rivals = earlier.for_pod(namespace, &[name], SizeClass::default());
                    let values = VALUES.map(|value| {
                        value(row).filter(|_| rivals.find_value(container, true, value).is_none())
                    });
                    if values.iter().any(Option::is_some) {
                        let [cpu, memory, duration] = values;
                        all.push(RowInForce {
                            namespace,
                            workload,
                            container,
                            source,
                            runs: row.learned.as_ref().map(|it| it.runs),
                            is_lower_bound: cpu.is_some()
                                && row
                                    .learned
                                    .as_ref()
                                    .is_some_and(|it| it.evidence.free_runs == 0),
                            cpu,
                            memory,
                            duration,
                        });
                    }
                }
            }
        }
        all.sort_unstable();
        all
    }
}
