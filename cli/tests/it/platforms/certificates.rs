//! Tests of the `cert_manager` and `tpu_webhook` modules.

use serde_json::json;

use super::{Example, releases};
use crate::support::eventually;

const CRDS: &str = "cert-manager.io";

#[test]
fn cert_manager_is_shared_between_modules_and_reinstalls_over_its_kept_crds() {
    let example = Example::start("cert-manager");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    example.converge();
    assert_eq!(example.output("issuers"), json!(["self-signed", "team"]));
    assert!(hub.get("cert-manager.io/v1", "Issuer", Some("team"), "team").is_some());
    let controller = hub.get("apps/v1", "Deployment", Some("cert-manager"), "cert-manager").unwrap();
    assert!(controller.to_string().contains("--leader-election-namespace=cert-manager"));
    assert!(example.destroy(&[CRDS]).contains("certificates.cert-manager.io"));

    project.edit("egs.yaml", |config| {
        config["resources"]["certificates"]["with"]["namespace"] = json!("security");
        config["resources"]["tpu"] = json!({"type": "tpu_webhook", "with": {"chart": "../charts/tpu-webhook"}});
    });
    example.converge();
    assert_eq!(releases(project, "hub"), ["default/kuberay-tpu-webhook", "security/cert-manager"]);
    example.with(|with| (with["release"], with["keep_crds"]) = (json!("renamed"), json!(false)));
    example.converge();
    assert_eq!(releases(project, "hub"), ["default/kuberay-tpu-webhook", "security/renamed"]);
    example.destroy(&[]);
}

#[test]
fn the_tpu_webhook_installs_cert_manager_or_uses_an_existing_one() {
    let example = Example::start("tpu-webhook");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    let alone = hub.helm("install alone ../charts/tpu-webhook").run().assert_failure();
    alone.assert_stderr(r#"no matches for kind "Certificate""#);
    example.converge();
    assert_eq!(releases(project, "hub"), ["cert-manager/cert-manager", "default/kuberay-tpu-webhook"]);
    let webhook = || hub.list("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", None).remove(0);
    eventually("the CA is injected", || webhook()["webhooks"][0]["clientConfig"]["caBundle"].is_string());
    project.plan().assert_empty();
    example.destroy(&[CRDS]);

    hub.helm("install theirs ../charts/cert-manager --namespace ray-system --create-namespace").run().assert_success();
    let shown = example.converge();
    assert!(shown.contains("the cert-manager in ray-system is used as it is"), "{shown}");
    assert_eq!(releases(project, "hub"), ["default/kuberay-tpu-webhook", "ray-system/theirs"]);
    project.destroy();
    assert_eq!(releases(project, "hub"), ["ray-system/theirs"]);
    assert_eq!(super::names(hub.list("apps/v1", "Deployment", Some("ray-system"))), ["cert-manager"]);
}
