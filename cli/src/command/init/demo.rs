//! The demo's config and charts, embedded in the binary for `egs init demo`. `cli/demo` is a symlink, so that a
//! packaged crate contains them too.

macro_rules! embedded {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../../../demo/", $path))),)*] };
}

pub fn config() -> String {
    include_str!("../../../demo/egs.yaml").replace(" -f fixtures/demo/egs.yaml", "")
}

pub const CHARTS: &[(&str, &str)] = embedded![
    "charts/controller/Chart.yaml",
    "charts/controller/templates/crds.yaml",
    "charts/controller/templates/deployment.yaml",
    "charts/controller/templates/pull-secret.yaml",
    "charts/controller/templates/service-monitor.yaml",
    "charts/controller/values.yaml",
    "charts/monitoring/Chart.yaml",
    "charts/monitoring/crds/podmonitors.yaml",
    "charts/monitoring/crds/servicemonitors.yaml",
    "charts/monitoring/templates/deployment.yaml",
    "charts/monitoring/templates/services.yaml",
    "charts/monitoring/values.yaml",
    "charts/ui/Chart.yaml",
    "charts/ui/templates/deployment.yaml",
    "charts/ui/templates/pull-secret.yaml",
    "charts/ui/templates/service.yaml",
    "charts/ui/values.yaml",
    "charts/worker/Chart.yaml",
    "charts/worker/crds/slices.yaml",
    "charts/worker/templates/config.yaml",
    "charts/worker/templates/deployment.yaml",
    "charts/worker/templates/ensure-namespaces.yaml",
    "charts/worker/templates/pod-monitor.yaml",
    "charts/worker/templates/pull-secrets.yaml",
    "charts/worker/templates/secrets.yaml",
    "charts/worker/values.yaml",
];
