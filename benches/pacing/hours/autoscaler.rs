//! Adds and removes Node objects as the simulation's model of Cluster Autoscaler says.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use jobpack::simulation::autoscaler::{Amounts, Autoscaler};
use serde_json::json;

use super::observer::Pod;
use super::simulated;
use crate::support::cluster::Cluster;
use crate::support::list;
use crate::support::pacing::is_unschedulable;

pub const NODE_MILLICORES: u64 = 16_000;
const NODE_PODS: u64 = 110;
const BOOT_MINUTES: f64 = 1.5;
pub const SCALE_DOWN_MINUTES: f64 = 10.0;
const PLACEHOLDERS: &str =
    "/api/v1/namespaces/jobpack-system/pods?labelSelector=jobpack.dev/placeholder";

pub struct NodeGroup<'a> {
    cluster: &'a Cluster,
    model: Autoscaler,
    /// By number, the minute at which each arrives. `None` once it is there.
    nodes: BTreeMap<usize, Option<f64>>,
    launches: usize,
}

fn prefix(number: usize) -> String {
    format!("node-{number:03}")
}

fn name(number: usize) -> String {
    prefix(number) + "-0"
}

/// The jobs ask for no memory, so the second amount counts pods.
fn amounts(millicores: u64, pods: u64) -> Amounts {
    let texts = [format!("{millicores}m"), pods.to_string()];
    Amounts::of(texts.map(|it| it.parse().expect("it is a quantity")))
}

fn requests_of<'p>(pods: impl Iterator<Item = &'p Pod>) -> Vec<Amounts> {
    pods.map(|pod| amounts(pod.millicores_asked, 1)).collect()
}

/// How many more nodes these pods need.
fn lacking(free: Vec<Amounts>, pods: &[Amounts]) -> usize {
    Autoscaler::nodes_to_add(free, &amounts(NODE_MILLICORES, NODE_PODS), pods.iter().collect())
}

fn time(minute: f64) -> SystemTime {
    SystemTime::UNIX_EPOCH + simulated(minute)
}

impl<'a> NodeGroup<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let model = Autoscaler::new(simulated(SCALE_DOWN_MINUTES));
        Self { cluster, model, nodes: BTreeMap::new(), launches: 0 }
    }

    pub fn paid_nodes(&self) -> usize {
        self.nodes.len()
    }

    /// Together, of the nodes that are not among the busy ones.
    pub fn minutes_left_on_empty_nodes(&self, busy: &HashMap<&str, f64>, now: f64) -> f64 {
        let empty = self.nodes.keys().filter(|number| !busy.contains_key(&*name(**number)));
        let left =
            empty.filter_map(|it| self.model.removal_time(*it)?.duration_since(time(now)).ok());
        left.map(|it| it.as_secs_f64() / 60.0).sum()
    }

    /// These jobs have no cap and no preference, so each of their placeholders asks for a whole node.
    fn count_placeholders(&self) -> usize {
        let all = self.cluster.api.get(PLACEHOLDERS).expect("the API server answers");
        list(&all["items"]).iter().filter(|pod| is_unschedulable(pod)).count()
    }

    /// Gives the jobs that it evicted.
    pub fn scan(&mut self, pods: &[Pod], now: f64) -> Vec<usize> {
        for (number, arrives) in &mut self.nodes {
            if arrives.take_if(|minute| *minute <= now).is_some() {
                self.cluster.add_nodes(&prefix(*number), 1, &json!({}));
            }
        }
        let on = |number| pods.iter().filter(move |pod| pod.node == Some(name(number)));
        let mut free = BTreeMap::from_iter(self.nodes.keys().map(|&number| {
            let mut free = amounts(NODE_MILLICORES, NODE_PODS);
            requests_of(on(number)).iter().for_each(|it| free.subtract(it));
            (number, free)
        }));
        let mut unschedulable = requests_of(pods.iter().filter(|pod| pod.is_unschedulable));
        unschedulable.extend(vec![amounts(NODE_MILLICORES, 1); self.count_placeholders()]);
        for _ in 0..lacking(free.values().cloned().collect(), &unschedulable) {
            self.launches += 1;
            self.nodes.insert(self.launches, Some(now + BOOT_MINUTES));
            self.model.note_scale_up(time(now));
        }

        let (mut evicted, present) = (Vec::new(), self.nodes.iter().filter(|it| it.1.is_none()));
        for number in Vec::from_iter(present.map(|(number, _)| *number)) {
            let others = free.iter().filter(|(other, _)| **other != number).map(|it| it.1.clone());
            let can_be_drained = on(number).all(|pod| !pod.is_protected)
                && lacking(others.collect(), &requests_of(on(number))) == 0;
            let asked = on(number).map(|pod| pod.millicores_asked).sum::<u64>();
            let share = asked as f64 / NODE_MILLICORES as f64;
            self.model.note_node(number, share, can_be_drained, time(now));
            // It drains one node at a time.
            if evicted.is_empty()
                && self.model.removal_time(number).is_some_and(|it| it <= time(now))
            {
                self.nodes.remove(&number);
                free.remove(&number);
                self.cluster
                    .api
                    .delete(&format!("/api/v1/nodes/{}", name(number)))
                    .expect("it exists");
                // A job may have ended meanwhile.
                let evict = |pod: &Pod| {
                    self.cluster
                        .api
                        .delete(&format!("{}?gracePeriodSeconds=0", pod.path))
                        .ok()
                        .map(|_| pod.job)
                };
                evicted.extend(on(number).filter_map(evict));
            }
        }
        evicted
    }
}
