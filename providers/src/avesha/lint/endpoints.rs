//! Finds cluster-internal addresses that an EGS config passes to another cluster, which cannot reach them. The *hub* is
//! the EGS controller's cluster. EGS is Avesha's GPU platform.

use egs_engine::Diagnostic;

use super::{LintedResource, Stack};

/// The ClusterIP of the Service `default/kubernetes` in kubeadm's default range.
const USUAL_API_SERVER_IP: &str = "10.96.0.1";

/// An address in the config, which the cluster of `client` uses to reach the cluster of `server`.
struct Endpoint<'a> {
    configured_in: &'a LintedResource<'a>,
    /// The dotted path of the address in the Helm values or the object of `configured_in`.
    path: &'static str,
    /// The path of the module input that sets the address, if the Helm values do not.
    input: &'static [&'static str],
    server: &'a LintedResource<'a>,
    client: &'a LintedResource<'a>,
    target: Target,
}

/// The service that an address points to.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    ApiServer,
    Ui,
    Prometheus,
}

pub(super) fn review(stack: &Stack<'_>) -> Vec<Diagnostic> {
    let mut endpoints = Vec::new();
    for worker in stack.releases("worker").filter(|worker| worker.view.is_active) {
        let Some(hub) = stack.registration_of(worker).filter(|hub| hub.view.cluster_id != worker.view.cluster_id)
        else {
            continue;
        };
        let to_hub = |configured_in, path, input, target| Endpoint {
            configured_in,
            path,
            input,
            server: hub,
            client: worker,
            target,
        };
        let from_hub = |configured_in, path, input, target| Endpoint {
            configured_in,
            path,
            input,
            server: worker,
            client: hub,
            target,
        };
        let controllers = stack.releases("controller").filter(|it| it.view.cluster_id == hub.view.cluster_id);
        endpoints.extend(
            controllers.map(|it| to_hub(it, "kubeslice.controller.endpoint", &["endpoint"], Target::ApiServer)),
        );
        endpoints.extend([
            to_hub(worker, "egsAgent.agentSecret.endpoint", &["ui"], Target::Ui),
            from_hub(worker, "cluster.endpoint", &["endpoint"], Target::ApiServer),
            from_hub(worker, "egs.prometheusEndpoint", &["prometheus_url"], Target::Prometheus),
            from_hub(hub, "spec.clusterProperty.telemetry.endpoint", &["telemetry", "endpoint"], Target::Prometheus),
        ]);
    }
    let mut found = Vec::from_iter(endpoints.iter().filter_map(|endpoint| endpoint.check(stack)));
    // A wrong controller endpoint is found once for each worker, but reported only once.
    let mut seen = std::collections::HashSet::new();
    found.retain(|finding| seen.insert(finding.message().to_owned()));
    found
}

impl Endpoint<'_> {
    fn check(&self, stack: &Stack<'_>) -> Option<Diagnostic> {
        let (value, path) = (self.configured_in.at(self.path), self.path);
        let host = value.as_str().map(host_of);
        let host = host.as_deref();
        let is_internal = host.is_some_and(|host| {
            matches!(host, "kubernetes" | "kubernetes.default")
                || [".svc", ".svc.cluster.local"].iter().any(|end| host.ends_with(end))
        });
        // A name with `svc` is only probably internal: a cluster may have a custom domain, and a company's DNS may have
        // a `svc` zone.
        let seems_internal = is_internal || host.is_some_and(|host| host.split('.').nth(2) == Some("svc"));
        let is_cluster_ip = match host {
            Some(host) => host == USUAL_API_SERVER_IP || self.is_a_cluster_ip(stack, host),
            None => value.is_unknown() && self.will_be_a_cluster_ip(stack),
        };
        let what = seems_internal.then_some("a name").or(is_cluster_ip.then_some("a ClusterIP"))?;
        let [server, client] = [self.server, self.client].map(|part| part.view.cluster.unwrap_or_default());
        let client = if self.configured_in.view.is("controller", "chart") { "the other clusters" } else { client };
        let message = format!("`{path}` is {what} that works only within {server}, and {client} must reach it");
        // A flat network may route a ClusterIP, and only the graphs need Prometheus, so those cases are warnings.
        let is_fatal = is_internal && self.target != Target::Prometheus;
        let finding = if is_fatal { Diagnostic::error(message) } else { Diagnostic::warning(message) };
        let finding = finding.help(match self.target {
            Target::ApiServer => "give the address at which that API server is reached from outside",
            Target::Ui => "make the UI's Service a LoadBalancer or a NodePort, or give the URL of its ingress",
            Target::Prometheus => "make Prometheus's Service a LoadBalancer or a NodePort, and give that address",
        });
        let by_input = self.configured_in.report(self.input.iter().copied(), finding.clone())?;
        let by_value = self.configured_in.report_value(path, finding)?;
        // The user wrote either the input or the value. That one has the later location, since the other falls back to
        // the resource's first line.
        [by_input, by_value].into_iter().max_by_key(|finding| finding.span().map(|span| (span.line(), span.column())))
    }

    /// Whether `host` is the ClusterIP of a Service that a lookup has found on the server's cluster.
    fn is_a_cluster_ip(&self, stack: &Stack<'_>, host: &str) -> bool {
        let mut there = stack.views.iter().filter(|view| view.cluster_id == self.server.view.cluster_id);
        there.any(|view| view.outputs.get("object").get("spec").get("clusterIP").as_str() == Some(host))
    }

    /// Whether the Service will have the type ClusterIP, according to the values of the chart that creates it.
    fn will_be_a_cluster_ip(&self, stack: &Stack<'_>) -> bool {
        let mut there = stack.charts.iter().filter(|chart| chart.view.cluster_id == self.server.view.cluster_id);
        there.any(|chart| {
            let (usual_chart, path) = match self.target {
                Target::Ui if chart.view.is("ui", "chart") => ("kubeslice-ui-egs", "kubeslice.uiproxy.service.type"),
                Target::Prometheus => ("kube-prometheus-stack", "prometheus.service.type"),
                _ => return false,
            };
            // These charts default to ClusterIP.
            let is_usual = chart.view.config.inputs.get("chart").as_str().is_some_and(|it| it.ends_with(usual_chart));
            chart.at(path).as_str() == Some("ClusterIP") || (chart.at(path).is_null() && is_usual)
        })
    }
}

fn host_of(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.split(['/', ':']).next().unwrap_or(rest).trim_end_matches('.').to_lowercase()
}
