//! The room that pods of lower priority hold, and that the scheduler would clear for a waiting pod.

use foldhash::HashMap;

use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use crate::k8s::resources::Resources;

#[derive(Default)]
pub struct Victims {
    /// By node: its free room, and what pods of each priority hold.
    nodes: Vec<(Resources, Vec<(i32, Resources)>)>,
    lowest_priority: Option<i32>,
    /// By group and priority, how many candidates have no victims left.
    searched: HashMap<(usize, i32), usize>,
}

impl Victims {
    pub fn new(nodes: &Nodes<'_>, highest_waiting: i32) -> Self {
        let mut victims = Self::default();
        for (info, free) in nodes.all.iter().zip(&nodes.room.free) {
            let lower = info.pods.iter().filter(|pod| pod.priority < highest_waiting);
            let mut held = Vec::<(i32, Resources)>::new();
            for pod in lower {
                victims.lowest_priority =
                    Some(victims.lowest_priority.unwrap_or(i32::MAX).min(pod.priority));
                match held.iter_mut().find(|(priority, _)| *priority == pod.priority) {
                    Some((_, requests)) => requests.add(&pod.requests),
                    None => held.push((pod.priority, pod.requests.clone())),
                }
            }
            victims.nodes.push((free.clone(), held));
        }
        victims
    }

    pub fn has_any_for(&self, pod: &QueuedPod<'_>) -> bool {
        pod.unbound.may_preempt && self.lowest_priority.is_some_and(|it| it < pod.pod.priority)
    }

    fn first_node_for(&mut self, pod: &QueuedPod<'_>) -> Option<usize> {
        let would_fit = |node: usize| {
            let (free, held) = &self.nodes[node];
            let mut freed = free.clone();
            let lower = held.iter().filter(|(priority, _)| *priority < pod.pod.priority);
            let victims = lower.map(|(_, requests)| freed.add(requests)).count();
            victims > 0 && freed.covers(&pod.pod.requests)
        };
        let searched = self.searched.entry((pod.group.number, pod.pod.priority)).or_default();
        *searched += pod.group.nodes().skip(*searched).take_while(|it| !would_fit(*it)).count();
        pod.group.nodes().nth(*searched)
    }

    pub fn could_make_room(&mut self, pod: &QueuedPod<'_>) -> bool {
        self.first_node_for(pod).is_some()
    }

    /// Takes the room if there would be any, so that one victim does not release a whole burst.
    pub fn make_room(&mut self, pod: &QueuedPod<'_>) -> bool {
        let node = self.has_any_for(pod).then(|| self.first_node_for(pod)).flatten();
        node.inspect(|node| self.nodes[*node].0.subtract(&pod.pod.requests)).is_some()
    }
}
