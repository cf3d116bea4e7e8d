//! The preflight checks for a compute cluster of NVIDIA Cloud Functions (NVCF): a GPU Operator and the SMB CSI driver.
//! Both are warnings, since a fake operator will do for a trial, and only model caching needs SMB.

use egs_engine::Diagnostic;
use serde_json::Value as Json;

use super::{Check, Requirements};
use crate::cluster::Api;
use crate::inspect::{list, name};
use crate::object::each;

const SMB_DRIVER: &str = "smb.csi.k8s.io";
/// The oldest major and minor version of that driver which NVIDIA's own check accepts.
const OLDEST_SMB: (u32, u32) = (1, 16);

pub(super) async fn check(api: &Api, requirements: &Requirements<'_>) -> Result<Vec<Check>, Diagnostic> {
    if !requirements.views.iter().flatten().any(|view| view.is("nvcf_compute", "chart")) {
        return Ok(Vec::new());
    }
    let (deployments, drivers) =
        tokio::try_join!(list(api, "apps/v1", "Deployment", None), list(api, "storage.k8s.io/v1", "CSIDriver", None))?;
    // The planned objects come first, because they replace the live ones.
    let planned = |kind| requirements.objects.iter().filter(move |it| it.object.kind == kind).map(|it| &it.body);
    let deployments = Vec::from_iter(planned("Deployment").chain(&deployments));
    let has_smb = planned("CSIDriver").chain(&drivers).any(|driver| name(driver) == SMB_DRIVER);
    Ok(vec![gpu_operator(&deployments), smb(has_smb, &deployments)])
}

fn gpu_operator(deployments: &[&Json]) -> Check {
    if deployments.iter().any(|it| name(it).ends_with("gpu-operator")) {
        return Check::pass("nvcf-gpu-operator", "it is there, or the plan installs it");
    }
    let detail = "no GPU Operator was found, and NVCF's agent needs one";
    Check::warn("nvcf-gpu-operator", detail, "install it, or add a `gpu_operator` to the config")
}

fn smb(is_present: bool, deployments: &[&Json]) -> Check {
    let (major, minor) = OLDEST_SMB;
    let fix = format!("install csi-driver-smb {major}.{minor} or later, unless you cache no models");
    let mut containers = deployments.iter().flat_map(|it| each(&it["spec"]["template"]["spec"]["containers"]));
    let version = containers.find_map(|container| smb_version(container["image"].as_str()?));
    match version {
        _ if !is_present => Check::warn("nvcf-smb", format!("there is no CSIDriver {SMB_DRIVER}"), fix),
        Some(found) if found < OLDEST_SMB => {
            Check::warn("nvcf-smb", format!("{SMB_DRIVER} has version {}.{}", found.0, found.1), fix)
        }
        _ => Check::pass("nvcf-smb", format!("{SMB_DRIVER} is there, or the plan installs it")),
    }
}

/// Returns the major and minor version in the tag of the driver's image.
fn smb_version(image: &str) -> Option<(u32, u32)> {
    let mut numbers = image.split_once("smbplugin:")?.1.trim_start_matches('v').split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
