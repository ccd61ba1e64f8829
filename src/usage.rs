//! The usage table: the request that each container of each workload should have.

pub(crate) mod cells;
pub(crate) mod document;
pub(crate) mod import;
mod in_force;
pub mod io;
pub(crate) mod learn;
pub(crate) mod measure;
pub(crate) mod merge;
mod read;
pub(crate) mod sheet;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::in_force::RowInForce;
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
    /// Where the row starts in its file.
    offset: usize,
}

impl Row {
    fn key(&self) -> (&str, &str) {
        (&self.namespace, &self.container)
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
    ) -> PodRows<'a> {
        let known = self.layers.iter().flat_map(|layer| {
            workloads.iter().filter_map(|name| layer.workloads.get_key_value(name.as_ref()))
        });
        PodRows { namespace, workloads: known.map(|(name, rows)| (&**name, &rows[..])).collect() }
    }
}

#[derive(Debug)]
pub(crate) struct PodRows<'a> {
    namespace: &'a str,
    workloads: Vec<(&'a str, &'a [Row])>,
}

impl<'a> PodRows<'a> {
    pub fn has_any(&self) -> bool {
        let has = |rows: &[Row], namespace: &str| {
            let from = &rows[rows.partition_point(|row| *row.namespace < *namespace)..];
            from.iter().take_while(|row| *row.namespace == *namespace).any(Row::has_an_amount)
        };
        self.workloads.iter().any(|(_, rows)| has(rows, self.namespace) || has(rows, ANY))
    }

    /// The amount in the most specific row that has one, and that row's workload.
    pub fn find(
        &self,
        container: &str,
        or_any_container: bool,
        resource: Resource,
    ) -> Option<(Quantity, &'a str)> {
        self.find_value(container, or_any_container, |row| row.amount(resource))
    }

    pub fn duration(&self, container: &str) -> Option<Duration> {
        Some(self.find_value(container, true, |row| row.duration)?.0)
    }

    fn find_value<T>(
        &self,
        container: &str,
        or_any_container: bool,
        value: impl Fn(&Row) -> Option<T>,
    ) -> Option<(T, &'a str)> {
        let keys =
            [(self.namespace, container), (self.namespace, ANY), (ANY, container), (ANY, ANY)];
        self.workloads.iter().find_map(|&(workload, rows)| {
            keys.iter()
                .filter(|(_, container)| or_any_container || *container != ANY)
                .filter_map(|key| rows.binary_search_by(|row| row.key().cmp(key)).ok())
                .find_map(|index| Some((value(&rows[index])?, workload)))
        })
    }
}

#[cfg(test)]
mod tests;
