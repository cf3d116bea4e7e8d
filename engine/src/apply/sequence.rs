//! Converts the order of an apply's tasks into an order among the changes that a plan shows.

use std::collections::{BTreeSet, HashMap};

use super::event::{Task, Work};
use super::order::Order;
use crate::{Action, Plan};

impl Plan {
    /// Returns pairs of positions in [`Plan::changes`], of which the second waits for the first. A change that takes
    /// several steps is placed at its last step, so the pairs form no cycle.
    pub fn order(&self) -> Vec<(usize, usize)> {
        let changes = self.changes().iter().enumerate();
        let positions: HashMap<_, _> =
            changes.map(|(at, change)| ((&change.address, change.is_removal()), at)).collect();
        let change_of = |task: &Task| match task.work {
            Work::Read | Work::Soak => None,
            Work::Change(Action::Delete | Action::Forget) => {
                positions.get(&(&task.address, true)).or(positions.get(&(&task.address, false))).copied()
            }
            _ => positions.get(&(&task.address, false)).copied(),
        };
        let tasks = Order::of(self).tasks;
        let last_task: HashMap<usize, usize> =
            tasks.iter().filter_map(|task| Some((change_of(task)?, task.id))).collect();
        let (mut nearest, mut order) = (Vec::<BTreeSet<usize>>::new(), BTreeSet::new());
        for task in &tasks {
            let before: BTreeSet<usize> =
                task.waits_for.iter().flat_map(|first| nearest[*first].iter().copied()).collect();
            nearest.push(match change_of(task) {
                None => before,
                Some(then) => {
                    let earlier = before.into_iter().filter(|first| last_task[first] < last_task[&then]);
                    order.extend(earlier.map(|first| (first, then)));
                    BTreeSet::from([then])
                }
            });
        }
        order.into_iter().collect()
    }
}
