//! Collects the `resources` section of the `egs.yaml` that an installer config is translated to, and tracks the
//! clusters that it uses. EGS is Avesha's GPU platform.

use std::collections::HashSet;

use egs_engine::Span;

use super::builder::{Expression, MapBuilder, Secret};
use crate::avesha::installer::clusters::{ClusterId, Clusters};
use crate::avesha::installer::diagnostics::Diagnostics;
use crate::avesha::installer::model::{Release, Step};

/// An expression that is true when all pods are running or have succeeded. A crashing pod has the phase `Running`, so
/// its containers are checked too.
const PODS_RUN: &str = "not (self.items | reject({'status.phase': ['Running', 'Succeeded']})) \
    and not (self.items | pluck('status.containerStatuses') | flatten | reject({'state.waiting': null}))";

/// The resources that have been emitted so far.
pub(super) struct Resources<'a> {
    pub tree: MapBuilder,
    pub used_clusters: HashSet<ClusterId>,
    pub clusters: &'a Clusters,
    diagnostics: &'a Diagnostics,
}

impl<'a> Resources<'a> {
    pub fn new(span: &Span, clusters: &'a Clusters, diagnostics: &'a Diagnostics) -> Resources<'a> {
        Resources { tree: MapBuilder::new(span), used_clusters: HashSet::new(), clusters, diagnostics }
    }

    /// Starts a resource with the keys that every resource has: `type`, `cluster` and `skip`.
    pub fn begin(&mut self, type_name: &str, cluster: ClusterId, skip: bool, span: &Span) -> MapBuilder {
        self.used_clusters.insert(cluster);
        MapBuilder::new(span)
            .set("type", type_name)
            .set("cluster", self.clusters.name(cluster))
            .set("skip", skip.then_some(true))
    }

    pub fn begin_step(&mut self, type_name: &str, step: &Step) -> MapBuilder {
        self.begin(type_name, step.cluster, step.skip, &step.span)
    }

    pub fn add(&mut self, key: &str, resource: MapBuilder) {
        if self.tree.has(key) {
            self.diagnostics.error(
                resource.span(),
                format!("`{key}` is listed twice"),
                "rename or remove one of the entries",
            );
        } else {
            self.tree.insert(key, resource);
        }
    }

    /// Adds the resource for one installer entry, and a lookup that waits for its pods if `verify_install` is on.
    /// Returns the key of the last of these, for dependents to wait for.
    pub fn add_step(&mut self, key: &str, resource: MapBuilder, step: &Step) -> String {
        let is_repeat = self.tree.has(key);
        self.add(key, resource);
        let Some(verify) = step.verify.as_ref().filter(|_| !is_repeat) else { return key.to_owned() };
        let pods = self
            .begin("lookup", step.cluster, step.skip, &verify.span)
            .set("needs", vec![key])
            .set("api_version", "v1")
            .set("kind", "Pod")
            .set("namespace", &step.namespace)
            .set("until", Expression(PODS_RUN.to_owned()))
            .set("timeout", format!("{}s", verify.seconds))
            .set("on_timeout", if verify.only_warn { "warn" } else { "fail" });
        let pods_key = format!("verify-{key}");
        self.add(&pods_key, pods);
        pods_key
    }
}

/// Adds the inputs that the `chart` type and the EGS modules have in common, except `values`.
pub(super) fn with_chart(tree: MapBuilder, release: &Release) -> MapBuilder {
    let chart = &release.chart;
    tree.set("chart", &chart.reference)
        .set("repo", chart.repo.as_ref())
        .set("version", chart.version.as_ref())
        .set("username", chart.username.as_ref().filter(|_| chart.password.is_some()))
        .set("password", chart.password.as_ref().filter(|_| chart.username.is_some()).map(Secret))
        .set("namespace", &release.step.namespace)
        .set("release", &release.name)
        .set("wait", false)
        .set("helm_flags", release.helm_flags.as_ref())
}

/// Returns for each entry the first of its candidate names that no other entry shares. Names never depend on position,
/// so reordering the config changes nothing.
pub(super) fn distinct_names<const N: usize>(choices: &[[String; N]]) -> Vec<String> {
    let name = |own: &[String; N]| {
        let is_distinct = |level: &usize| choices.iter().filter(|other| other[*level] == own[*level]).count() == 1;
        own[(0..N).find(is_distinct).unwrap_or(0)].clone()
    };
    choices.iter().map(name).collect()
}
