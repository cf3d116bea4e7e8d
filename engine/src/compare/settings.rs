//! Warns of changes to a config's settings whose effect cannot be worked out by comparing two revisions without a
//! cluster.

use crate::{Cluster, Config, Diagnostic};

pub(super) fn warnings(old: &Config, new: &Config) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    if old.name() != new.name() {
        let warning =
            format!("the stack's name changes from {} to {}, which makes it another stack", old.name(), new.name());
        warnings.push(Diagnostic::warning(warning).help("it will not know what the old one has installed"));
    }
    if old.storage().to_string() != new.storage().to_string() {
        let warning = format!("the state moves from {} to {}", old.storage(), new.storage());
        warnings.push(Diagnostic::warning(warning).help("run `egs state migrate` before the next plan"));
    }
    for (cluster, was) in new.clusters().filter_map(|cluster| Some((cluster, old.clusters.get(&cluster.name)?))) {
        if (&cluster.context, &cluster.kubeconfig) != (&was.context, &was.kubeconfig) {
            let warning = format!(
                "the context or kubeconfig of the cluster {} changes; this comparison assumes that it is the same cluster",
                cluster.name
            );
            warnings.push(cluster.span.iter().fold(Diagnostic::warning(warning), Diagnostic::at));
        }
    }
    let lacking = |these: &Config, those: &Config| {
        let alone = these.clusters().filter(|it| those.clusters.values().all(|other| !is_like(it, other)));
        Vec::from_iter(alone.map(|cluster| cluster.name.as_str())).join(", ")
    };
    let (dropped, added) = (lacking(old, new), lacking(new, old));
    if !dropped.is_empty() && !added.is_empty() {
        warnings.push(Diagnostic::warning(format!(
            "`clusters` drops {dropped} and adds {added}; if a context was only renamed, a live plan will remove nothing"
        )));
    }
    warnings
}

fn is_like(one: &Cluster, other: &Cluster) -> bool {
    one.name == other.name || one.is_reached_as(other)
}
