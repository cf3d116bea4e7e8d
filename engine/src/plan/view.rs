//! Builds the summaries of a plan's resources for checks and reports that look at a whole stack.

use super::{Decision, Plan};
use crate::provider::ResourceView;

impl Plan {
    /// Returns the resources with their secrets, and with the values that the lookups found.
    pub fn views(&self) -> Vec<ResourceView<'_>> {
        let graph = &self.eval.graph;
        let planned =
            self.nodes.iter().enumerate().filter(|(_, planned)| !matches!(planned.decision, Decision::Disabled));
        let views = planned.map(|(node, planned)| {
            let mut view = graph.nodes[node].view(graph.cluster_ids[node].clone());
            view.is_active = !matches!(planned.decision, Decision::Skipped | Decision::Blocked);
            view.outputs = self.eval.outputs(node);
            if view.is_active {
                view.config.inputs = planned.inputs.clone();
            }
            view
        });
        views.collect()
    }
}
