//! Implements `egs preflight`, which checks whether the clusters can run what a plan would install.

mod nvcf;
mod permissions;
mod pods;
mod probe;
mod quotas;
mod requirements;
mod storage;

use std::time::Duration;

use egs_engine::{Cluster, Config, Diagnostic, Plan};
use futures::future::join_all;
use serde::Serialize;

pub use self::permissions::Permission;
pub(crate) use self::requirements::Requirements;
use super::{Platform, connect, list};
use crate::cluster::Api;
use crate::object;
use crate::resource::RunContext;

/// The first Kubernetes minor version with strict field validation, which a plan's dry runs rely on.
const OLDEST_MINOR: u32 = 27;

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    /// The checks that are not about a particular cluster.
    pub checks: Vec<Check>,
    pub clusters: Vec<ClusterReport>,
}

#[derive(Default, Serialize)]
pub struct ClusterReport {
    pub name: String,
    /// The cluster's identifier, to which a platform may tie its licence.
    pub fingerprint: Option<String>,
    pub checks: Vec<Check>,
    pub permissions: Vec<Permission>,
}

/// The outcome of one check, whose name is `check`.
#[derive(Serialize)]
pub struct Check {
    pub check: &'static str,
    pub result: Verdict,
    pub detail: String,
    /// How to fix the problem, or `None` if the check passed.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Warn,
    Fail,
}

/// The settings of the optional checks that create and then delete test objects.
pub struct Probe {
    /// The test namespace, which must not exist yet. The default is a random name.
    pub namespace: Option<String>,
    pub timeout: Duration,
}

pub struct Options {
    /// The storage class to check instead of the default one.
    pub storage_class: Option<String>,
    pub probe: Option<Probe>,
}

/// A config, with its plan or with the errors that prevented a plan.
pub type ConfigAndPlan<'a> = (&'a Config, &'a Result<Plan, Vec<Diagnostic>>);

impl Check {
    pub(crate) fn pass(check: &'static str, detail: impl Into<String>) -> Check {
        Check { check, result: Verdict::Pass, detail: detail.into(), fix: None }
    }

    pub(crate) fn warn(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Check {
        Check { check, result: Verdict::Warn, detail: detail.into(), fix: Some(fix.into()) }
    }

    pub(crate) fn fail(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Check {
        Check { result: Verdict::Fail, ..Check::warn(check, detail, fix) }
    }

    fn of_error(check: &'static str, error: &Diagnostic) -> Check {
        let location = error.span().map(|span| format!("{}:{}: ", span.file(), span.line())).unwrap_or_default();
        Check::fail(check, format!("{location}{error}"), error.help_text().unwrap_or("fix that, and check again"))
    }

    /// Turns a check that could not run into a warning, since it has neither passed nor failed.
    fn or_unknown(check: &'static str, outcome: Result<Vec<Check>, Diagnostic>) -> Vec<Check> {
        outcome.unwrap_or_else(|error| {
            let failed = Check::of_error(check, &error.within("not checked"));
            vec![Check { result: Verdict::Warn, ..failed }]
        })
    }
}

pub(crate) async fn run(
    run: &RunContext,
    platform: &dyn Platform,
    clusters: &[Cluster],
    config_and_plan: Option<ConfigAndPlan<'_>>,
    options: &Options,
) -> Report {
    let mut checks = vec![match run.helm().await {
        Ok(helm) => Check::pass("helm", &helm.version),
        Err(error) => Check::of_error("helm", &error),
    }];
    match config_and_plan.map(|(_, plan)| plan) {
        Some(Ok(plan)) => checks.push(Check::pass("plan", format!("{} resources would change", plan.changes().len()))),
        Some(Err(errors)) => checks.extend(errors.iter().map(|error| Check::of_error("plan", error))),
        None => {}
    }
    let is_installed = platform.is_in(config_and_plan.map(|(config, _)| config));
    let one = async |cluster: &Cluster| {
        let api = match connect(run, cluster).await {
            Ok(reached) => reached,
            Err(error) => {
                let checks = vec![Check::of_error("reach", &error)];
                return ClusterReport { name: cluster.name.clone(), checks, ..ClusterReport::default() };
            }
        };
        let requirements = Requirements::of(run, &api, &cluster.name, config_and_plan).await;
        let report = check_cluster(&api, platform, is_installed, &requirements, options).await;
        ClusterReport { name: cluster.name.clone(), ..report }
    };
    let clusters = join_all(clusters.iter().map(one)).await;
    let passed = clusters.iter().flat_map(|it| &it.checks).chain(&checks).all(|check| check.result != Verdict::Fail);
    Report { passed, checks, clusters }
}

/// `is_installed` says whether the stack installs the platform.
async fn check_cluster(
    api: &Api,
    platform: &dyn Platform,
    is_installed: bool,
    requirements: &Requirements<'_>,
    options: &Options,
) -> ClusterReport {
    let (version, permissions, storage, nodes, quotas, security, software, nvcf, system) = tokio::join!(
        version(api),
        permissions::check(api, requirements),
        storage::check(api, requirements, options.storage_class.as_deref()),
        nodes(api, is_installed.then_some(platform), requirements),
        quotas::check(api, requirements),
        pods::security(api, requirements),
        platform.check_software(api, requirements),
        nvcf::check(api, requirements),
        async { api.metadata(&object::core("Namespace", None, "kube-system")).await.ok().flatten() },
    );
    let access = api.access();
    let mut checks = vec![Check::pass("reach", format!("context {} at {}", access.context, access.server()))];
    let (rights, permissions) =
        permissions.map_or_else(|error| (Err(error), Vec::new()), |(checks, all)| (Ok(checks), all));
    // Any stack is told that it would install an operator twice.
    let software = match is_installed {
        true => software,
        false => Ok(software.into_iter().flatten().filter(|check| check.result != Verdict::Pass).collect()),
    };
    let outcomes = [
        ("version", version),
        ("permissions", rights),
        ("storage", storage),
        ("nodes", nodes),
        ("quotas", quotas),
        ("pod-security", security),
        ("software", software),
        ("nvcf", nvcf),
    ];
    checks.extend(outcomes.into_iter().flat_map(|(name, outcome)| Check::or_unknown(name, outcome)));
    let unrendered = crate::os::words::listed(
        "the objects of these resources are known only during apply",
        requirements.unrendered.clone(),
    );
    checks
        .extend(unrendered.map(|detail| Check::warn("objects", detail, "check again once what they read is applied")));
    if let Some(probe) = &options.probe {
        checks.extend(probe::run(api, probe, options.storage_class.as_deref()).await);
    }
    let part = |key: &str| system.as_ref().filter(|_| is_installed)?["metadata"][key].as_str();
    let fingerprint = part("creationTimestamp").zip(part("uid")).map(|(created, uid)| format!("{created}{uid}"));
    ClusterReport { name: String::new(), fingerprint, checks, permissions }
}

async fn nodes(
    api: &Api,
    platform: Option<&dyn Platform>,
    requirements: &Requirements<'_>,
) -> Result<Vec<Check>, Diagnostic> {
    let nodes = list(api, "v1", "Node", None).await?;
    let is_ready = |condition: &serde_json::Value| condition["type"] == "Ready" && condition["status"] == "True";
    let check = match nodes.iter().filter(|node| object::each(&node["status"]["conditions"]).any(is_ready)).count() {
        0 => Check::fail("nodes", format!("0 of {} are ready", nodes.len()), "add a node, or see why none is ready"),
        ready => Check::pass("nodes", format!("{ready} of {} are ready", nodes.len())),
    };
    Ok([check].into_iter().chain(platform.iter().flat_map(|it| it.check_nodes(&nodes, requirements))).collect())
}

async fn version(api: &Api) -> Result<Vec<Check>, Diagnostic> {
    let version = api.capabilities().await?.version;
    let is_recent =
        version.split('.').nth(1).and_then(|minor| minor.parse().ok()).is_some_and(|minor: u32| minor >= OLDEST_MINOR);
    let detail = format!("Kubernetes {version}");
    let fix = format!("upgrade it to 1.{OLDEST_MINOR} or later; before that, a dry run lets unknown fields pass");
    Ok(vec![if is_recent { Check::pass("version", detail) } else { Check::warn("version", detail, fix) }])
}
