//! Exports other projects' charts from their git clones, which must be beside the EGS vendor's checkout. The vendor is
//! Avesha, and EGS is its GPU platform. NVCF is NVIDIA Cloud Functions.

use std::fs;

use super::checkout::Checkout;
use crate::support::Project;

const NVCF: &str = "fadc0f8";
/// Each chart's name, and its folder in `deploy/helm`.
const NVCF_CHARTS: [(&str, &str); 22] = [
    ("helm-nvcf-nats", "nats"),
    ("helm-nvcf-cert-manager", "cert-manager"),
    ("helm-nvcf-cassandra", "cassandra/helm"),
    ("helm-nvcf-openbao-server", "openbao/helm"),
    ("helm-nvcf-api-keys", "api-keys-colocated/api-keys"),
    ("helm-nvcf-sis", "icms/icms-api"),
    ("helm-nvcf-ess-api", "encrypted-secret-store/ess-api"),
    ("helm-nvcf-api", "cloud-functions/nvcf-api"),
    ("helm-nvcf-nvct-api", "cloud-tasks/nvct-api"),
    ("helm-nvcf-invocation-service", "http-invocation/nvcf-invocation-service"),
    ("helm-nvcf-grpc-proxy", "grpc-proxy/grpc-proxy"),
    ("helm-nvcf-notary-service", "notary/nvcf-notary-service"),
    ("helm-admin-token-issuer-proxy", "admin-token-issuer-proxy/chart"),
    ("helm-reval", "helm-reval"),
    ("helm-nvcf-nats-auth-callout-service", "nats-auth-callout"),
    ("nvcf-gateway-routes", "gateway-routes/chart"),
    ("helm-nvcf-rate-limiter", "ratelimiter/nvcf-ratelimiter"),
    ("helm-nvcf-llm-request-router", "llm-request-router/llm-request-router"),
    ("helm-nvcf-llm-api-gateway", "llm-api-gateway/llm-api-gateway"),
    ("helm-nvcf-vanity-gateway", "vanity-gateway/helm-nvcf-vanity-gateway"),
    ("helm-nvcf-pki", "nvcf-pki"),
    ("helm-nvca-operator", "nvca-operator/nvca-operator"),
];

/// Exports charts from the clones beside a [`Checkout`] into a [`Project`].
pub struct Sources<'a>(pub &'a Checkout, pub &'a Project);

impl Sources<'_> {
    /// Replaces a folder of the project with a git `tree`, such as `v1:charts/a`. `paths` limits the exported files.
    pub fn export(&self, clone: &str, tree: &str, paths: &str, folder: &str) {
        let (Sources(checkout, project), archive) = (self, self.1.path("../export.tar"));
        let clone = checkout.path.with_file_name(clone);
        assert!(clone.exists(), "there is no clone at {clone:?}; docs/reference/modules.md lists the needed clones");
        let _ = fs::remove_dir_all(project.path(folder));
        fs::create_dir_all(project.path(folder)).unwrap();
        project.git(&format!("-C {clone:?} archive --output {archive:?} {tree} {paths}"));
        project.program("tar", &format!("-xf {archive:?} -C {folder}")).run().assert_success();
    }

    pub fn cert_manager(&self) {
        self.export(
            "nvcf",
            &format!("{NVCF}:deploy/helm/cert-manager/charts/cert-manager"),
            "",
            "../charts/cert-manager",
        );
    }

    /// Exports Envoy Gateway's chart, and fills in the values that its release process would.
    pub fn envoy_gateway(&self, version: &str) {
        self.export("gateway", &format!("{version}:charts/gateway-helm"), "", "../charts/gateway");
        let values = self.1.read("../charts/gateway/values.tmpl.yaml");
        let values = values.replace("${GatewayImage}", &format!("docker.io/envoyproxy/gateway:{version}"));
        self.1.write("../charts/gateway/values.yaml", &values.replace("${GatewayImagePullPolicy}", "IfNotPresent"));
    }

    pub fn nvcf(&self) {
        for (name, folder) in NVCF_CHARTS {
            self.export("nvcf", &format!("{NVCF}:deploy/helm/{folder}"), "", &format!("charts/{name}"));
        }
        self.export("k8s", "nats-1.3.15:helm/charts/nats", "", "charts/helm-nvcf-nats/charts/nats");
        self.export(
            "openbao-helm",
            "openbao-0.28.3:charts/openbao",
            "",
            "charts/helm-nvcf-openbao-server/charts/openbao",
        );
        self.export("nvcf", &format!("{NVCF}:deploy/stacks"), "self-managed nvcf-compute-plane", "../stacks");
        self.envoy_gateway("v1.1.3");
    }
}
