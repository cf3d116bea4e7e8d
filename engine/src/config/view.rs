//! Builds the summaries of a config's resources for checks and reports that look at a whole stack.

use super::{Config, Resource};
use crate::provider::{Declaration, Failure, ResourceView};
use crate::{Diagnostic, Span};

impl Config {
    /// Returns every resource, including those that a `when` on live values may still turn off.
    pub fn views(&self) -> Vec<ResourceView<'_>> {
        let cluster_id = |name: &String| {
            let own = self.clusters.get(name)?;
            Some(self.clusters.values().find(|other| other.is_reached_as(own)).unwrap_or(own).name.clone())
        };
        let views =
            self.resources.iter().map(|it| it.view(it.meta.cluster.as_ref().and_then(cluster_id).unwrap_or_default()));
        views.collect()
    }
}

impl Resource {
    /// Summarises the resource from the config alone. `cluster_id` identifies its cluster.
    pub fn view(&self, cluster_id: String) -> ResourceView<'_> {
        ResourceView {
            declaration: self,
            built_in: self.built_in,
            address: &self.address,
            cluster: self.meta.cluster.as_deref(),
            cluster_id,
            identity: self.description.identity.as_deref(),
            config: self.to_config(self.preview.clone()),
            outputs: self.description.outputs.clone(),
            remove_after: &self.meta.remove_after,
            reads_only: self.spec.reads_only,
            is_conditional: !self.meta.when.is_empty(),
            is_active: !self.meta.skip,
        }
    }
}

impl Declaration for Resource {
    fn find(&self, text: &str) -> Option<&Span> {
        self.written()?.find(text)
    }

    fn locate(&self, failure: Failure) -> Diagnostic {
        self.explain(failure)
    }
}
