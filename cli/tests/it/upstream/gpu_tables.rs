//! Runs the tables of GPU changes and obstacles on NVIDIA's own chart. The operator is still the sandbox's stand-in.

use super::checkout::Checkout;
use super::sources::Sources;
use crate::support::Project;

fn check(version: &str) {
    let (checkout, project) = (Checkout::take(), Project::with_own_sandbox());
    Sources(&checkout, &project).export(
        "gpu-operator",
        &format!("{version}:deployments/gpu-operator"),
        "",
        "gpu-operator",
    );
    crate::gpus::table::check(project, version);
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_tables_hold_on_the_chart_of_version_25_3() {
    check("v25.3.4");
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_tables_hold_on_the_chart_of_version_26_7() {
    check("v26.7.0");
}
