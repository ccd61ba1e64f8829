//! The usage table: the request that each container of each workload should have.

pub(crate) mod cells;
pub(crate) mod document;
pub(crate) mod evidence;
pub(crate) mod import;
mod in_force;
pub mod io;
pub(crate) mod learn;
pub(crate) mod measure;
pub(crate) mod merge;
mod read;
pub(crate) mod sheet;
pub(crate) mod size_class;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use self::evidence::Evidence;
pub(crate) use self::in_force::RowInForce;
use self::size_class::SizeClass;
use crate::input::diagnostic::Diagnostic;
use crate::k8s::quantity::{Quantity, Resource};

/// Matches any namespace or container.
const ANY: &str = "*";

/// Sorted amounts. `None` holds those of rows for any namespace.
pub(crate) type AmountsByNamespace<'a> = HashMap<Option<&'a str>, Vec<Quantity>>;

/// Requests by workload, namespace and container.
#[derive(Clone, Debug, Default)]
pub struct UsageTable {
    /// For each value, the first that has one wins.
    layers: Vec<Arc<Layer>>,
}

/// The rows of one file.
#[derive(Debug)]
struct Layer {
    source: String,
    workloads: Workloads,
}

/// Each workload's rows are sorted by namespace and container.
type Workloads = HashMap<Box<str>, Vec<Row>>;

/// A table, and what was wrong with the rows that it lacks.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LoadedTable {
    /// The rows that could be used.
    pub table: UsageTable,
    /// Findings in the order of the file, cut short if there are very many.
    pub diagnostics: Vec<Diagnostic>,
    /// How many rows were left out.
    pub rejected_rows: usize,
    /// The latest time in the `updated` column.
    pub(crate) updated: Option<jiff::Timestamp>,
}

#[derive(Debug)]
struct Row {
    /// Shared between rows, since a large table has few distinct namespaces and containers.
    namespace: Arc<str>,
    container: Arc<str>,
    cpu: Option<Quantity>,
    memory: Option<Quantity>,
    duration: Option<Duration>,
    /// `None` for a row that a team has written or built.
    learned: Option<Box<Learned>>,
    /// Where the row starts in its file.
    offset: usize,
}

#[derive(Debug)]
pub(crate) struct Learned {
    pub evidence: Evidence,
    pub runs: usize,
}

impl Learned {
    fn read(cell: &str, runs: &str) -> Option<Box<Self>> {
        Some(Box::new(Self {
            evidence: Evidence::read(cell)?,
            runs: runs.parse().unwrap_or_default(),
        }))
    }
}

impl Row {
    fn key(&self) -> (&str, &str) {
        (&self.namespace, &self.container)
    }

    fn is_for(&self, class: SizeClass) -> bool {
        self.learned.as_ref().is_none_or(|it| it.evidence.is_for(class))
    }

    fn has_an_amount(&self) -> bool {
        self.cpu.is_some() || self.memory.is_some()
    }

    fn amount(&self, resource: Resource) -> Option<Quantity> {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
        }
    }
}

impl LoadedTable {
    /// The other supplies the values that this one lacks.
    pub(crate) fn over(mut self, mut other: Self) -> Self {
        self.diagnostics.append(&mut other.diagnostics);
        Self {
            table: self.table.over(&other.table),
            rejected_rows: self.rejected_rows + other.rejected_rows,
            updated: self.updated.max(other.updated),
            ..self
        }
    }
}

impl UsageTable {
    /// Likewise.
    pub(crate) fn over(&self, other: &Self) -> Self {
        Self { layers: [&self.layers[..], &other.layers].concat() }
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.layers.iter().flat_map(|layer| layer.workloads.values().flatten())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows().next().is_none()
    }

    pub(crate) fn row_count(&self) -> usize {
        self.rows().count()
    }

    pub(crate) fn amounts_by_namespace(&self, resource: Resource) -> AmountsByNamespace<'_> {
        let mut amounts = AmountsByNamespace::new();
        for row in self.rows() {
            let namespace = Some(&*row.namespace).filter(|namespace| *namespace != ANY);
            amounts.entry(namespace).or_default().extend(row.amount(resource));
        }
        amounts.values_mut().for_each(|list| list.sort_unstable());
        amounts
    }

    /// The rows of the workloads that a pod may be, given most specific first.
    pub(crate) fn for_pod<'a>(
        &'a self,
        namespace: &'a str,
        workloads: &[impl AsRef<str>],
        class: SizeClass,
    ) -> PodRows<'a> {
        let mut found = Vec::new();
        for layer in &self.layers {
            let get = |name: &str| {
                layer.workloads.get_key_value(name).map(|(name, rows)| (&**name, &rows[..]))
            };
            for (name, rows) in workloads.iter().filter_map(|name| get(name.as_ref())) {
                if in_namespace(rows, namespace).any(|row| !row.is_for(class)) {
                    found.extend(get(&class.in_name(name)));
                }
                found.push((name, rows));
            }
        }
        PodRows { namespace, class, workloads: found }
    }
}

fn in_namespace<'r>(rows: &'r [Row], namespace: &str) -> impl Iterator<Item = &'r Row> {
    let from = &rows[rows.partition_point(|row| *row.namespace < *namespace)..];
    from.iter().take_while(move |row| *row.namespace == *namespace)
}

#[derive(Debug)]
pub(crate) struct PodRows<'a> {
    namespace: &'a str,
    class: SizeClass,
    workloads: Vec<(&'a str, &'a [Row])>,
}

/// A value of the most specific row that has one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found<'a, T> {
    pub value: T,
    pub workload: &'a str,
    pub learned: Option<&'a Learned>,
}

impl Found<'_, Quantity> {
    /// A learned row has headroom on top of that.
    pub fn used(&self, resource: Resource) -> Quantity {
        self.learned.map_or(self.value, |_| evidence::without_headroom(resource, self.value))
    }
}

impl<'a> PodRows<'a> {
    pub fn has_any(&self) -> bool {
        let has = |rows, namespace| {
            in_namespace(rows, namespace).any(|it| it.has_an_amount() && it.is_for(self.class))
        };
        self.workloads.iter().any(|(_, rows)| has(rows, self.namespace) || has(rows, ANY))
    }

    pub fn find(
        &self,
        container: &str,
        or_any_container: bool,
        resource: Resource,
    ) -> Option<Found<'a, Quantity>> {
        self.find_value(container, or_any_container, |row| row.amount(resource))
    }

    pub fn duration(&self, container: &str) -> Option<Duration> {
        Some(self.find_value(container, true, |row| row.duration)?.value)
    }

    /// The memory limit that has been too low for this container.
    pub fn killed_at(&self, container: &str) -> Option<Found<'a, Quantity>> {
        self.find_value(container, true, |row| row.learned.as_ref()?.evidence.killed_at)
    }

    fn find_value<T>(
        &self,
        container: &str,
        or_any_container: bool,
        value: impl Fn(&Row) -> Option<T>,
    ) -> Option<Found<'a, T>> {
        let keys =
            [(self.namespace, container), (self.namespace, ANY), (ANY, container), (ANY, ANY)];
        self.workloads.iter().find_map(|&(workload, rows)| {
            keys.iter()
                .filter(|(_, container)| or_any_container || *container != ANY)
                .filter_map(|key| {
                    Some(&rows[rows.binary_search_by(|row| row.key().cmp(key)).ok()?])
                })
                .filter(|row| row.is_for(self.class))
                .find_map(|row| {
                    Some(Found { value: value(row)?, workload, learned: row.learned.as_deref() })
                })
        })
    }
}

#[cfg(test)]
mod tests;
