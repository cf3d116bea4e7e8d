//! The resources as data, for what judges or reports on a whole stack.

use super::{Config, Resource};
use crate::plan::Decision;
use crate::provider::{Failure, ResourceConfig};
use crate::{Address, Diagnostic, Plan, Span, Value, redact};

/// One resource, as far as the config or a plan knows it.
pub struct ResourceView<'a> {
    resource: &'a Resource,
    /// The same for every name of one cluster, as far as that is known.
    pub place: String,
    pub draft: ResourceConfig,
    pub outputs: Value,
    /// It is not skipped, and not outside the run.
    pub is_active: bool,
}

impl Config {
    /// Includes what a live `when` may yet switch off.
    pub fn views(&self) -> Vec<ResourceView<'_>> {
        let place = |name: &String| {
            let own = self.clusters.get(name)?;
            Some(self.clusters.values().find(|other| other.is_reached_as(own)).unwrap_or(own).name.clone())
        };
        let views = self.resources.iter().map(|resource| ResourceView {
            resource,
            place: resource.meta.cluster.as_ref().and_then(place).unwrap_or_default(),
            draft: resource.draft(resource.preview.clone()),
            outputs: resource.description.outputs.clone(),
            is_active: !resource.meta.skip,
        });
        views.collect()
    }
}

impl Plan {
    /// With the secrets, and with what the lookups found.
    pub fn views(&self) -> Vec<ResourceView<'_>> {
        let graph = &self.world.graph;
        let planned = self.nodes.iter().enumerate().filter(|(_, planned)| !matches!(planned.decision, Decision::Off));
        let views = planned.map(|(node, planned)| {
            let resource = &*graph.nodes[node];
            let is_active = !matches!(planned.decision, Decision::Leave | Decision::Blocked);
            ResourceView {
                resource,
                place: graph.places[node].clone(),
                draft: resource.draft(if is_active { &planned.inputs } else { &resource.preview }.clone()),
                outputs: self.world.outputs(node),
                is_active,
            }
        });
        views.collect()
    }
}

impl ResourceView<'_> {
    pub fn address(&self) -> &Address {
        &self.resource.address
    }

    pub fn cluster(&self) -> Option<&str> {
        self.resource.meta.cluster.as_deref()
    }

    pub fn identity(&self) -> Option<&str> {
        self.resource.description.identity.as_deref()
    }

    /// Whether it is of that type, and stands in the file of that built-in module.
    pub fn is(&self, module: &str, type_name: &str) -> bool {
        self.resource.built_in == Some(module) && self.draft.type_name == type_name
    }

    pub fn reads_only(&self) -> bool {
        self.resource.spec.reads_only
    }

    /// It has a `when` that reads what exists.
    pub fn is_conditional(&self) -> bool {
        !self.resource.meta.when.is_empty()
    }

    pub fn remove_after(&self) -> &[Address] {
        &self.resource.meta.remove_after
    }

    /// Where the user wrote this text among its inputs, under whichever key.
    pub fn place_of(&self, text: &str) -> Option<&Span> {
        self.resource.written()?.find(text)
    }

    /// A failure, placed, and with the resource's secrets hidden.
    pub fn explain(&self, failure: Failure) -> Diagnostic {
        self.resource.explain(Failure { diagnostic: redact::scrub(failure.diagnostic, &self.draft.inputs), ..failure })
    }
}
