//! Reads the `projects`, `cluster_registration` and `kubeslice_worker_egs` lists of an `egs-installer-config.yaml`.

use egs_engine::Value;
use egs_engine::schema::Shape;

use super::Globals;
use super::fields::Fields;
use super::release::{self, Role};
use crate::avesha::installer::model::{Agent, GatewayNodes, Monitoring, Project, Registration, Service, Text, Worker};
use crate::avesha::installer::values::{text_at, without, without_blank};

const AGENT_ENDPOINT: [&str; 3] = ["egsAgent", "agentSecret", "endpoint"];
const AGENT_KEY: [&str; 3] = ["egsAgent", "agentSecret", "key"];

/// The config keys for a Service's namespace, name and type.
type ServiceKeys = [&'static str; 3];

const GLOBAL_PROMETHEUS: ServiceKeys =
    ["global_prometheus_namespace", "global_prometheus_service_name", "global_prometheus_service_type"];
const GLOBAL_GRAFANA: ServiceKeys =
    ["global_grafana_namespace", "global_grafana_service_name", "global_grafana_service_type"];
const LOCAL_PROMETHEUS: ServiceKeys =
    ["local_prometheus_namespace", "local_prometheus_service_name", "local_prometheus_service_type"];
const LOCAL_GRAFANA: ServiceKeys =
    ["local_grafana_namespace", "local_grafana_service_name", "local_grafana_service_type"];

/// The worker clusters of a config, with their registrations and projects.
pub(super) struct Fleet {
    pub projects: Vec<Project>,
    pub registrations: Vec<Registration>,
    pub workers: Vec<Worker>,
}

/// The top-level settings that apply to every worker.
struct Switches {
    install: bool,
    generates_values: bool,
    fetch_agent: bool,
    fetch_monitoring: bool,
    prometheus: PartialService,
    grafana: PartialService,
    gateway_nodes: GatewayNodes,
}

pub(super) fn fleet(top: &Fields, globals: &Globals) -> Fleet {
    let creates_projects = top.flag("enable_project_creation").unwrap_or(false);
    let registers = top.flag("enable_cluster_registration").unwrap_or(false);
    let projects = top.list("projects", |fields| {
        let (name, username) = (fields.required_name("name"), fields.required_text("username"));
        Some(Project { name, username, skip: !creates_projects })
    });
    let mut registrations = top.list("cluster_registration", |fields| registration(fields, !registers));
    let switches = Switches::read(top);
    let mut workers = top.list("kubeslice_worker_egs", |fields| Some(worker(fields, globals, &switches)));
    for worker in &mut workers {
        if !registrations.iter().any(|registration| registration.name.value == worker.name.value) {
            registrations.push(external_registration(worker, &projects, top));
        }
        let registration = registrations.iter().find(|registration| registration.name.value == worker.name.value);
        let project =
            projects.iter().find(|project| registration.is_some_and(|own| own.project.value == project.name.value));
        if let Some(project) = project.filter(|_| worker.agent.is_some()) {
            // A project that this config does not create may have other users than the config lists, so an agent key in
            // the config is kept.
            let values = &mut worker.release.values.value;
            *values = if project.skip { without_blank(values, &AGENT_KEY) } else { without(values, &AGENT_KEY) };
        }
    }
    Fleet { projects, registrations, workers }
}

fn registration(fields: &Fields, skip: bool) -> Option<Registration> {
    let telemetry = fields.block("telemetry", |telemetry| {
        (telemetry.spanned_flag("enabled"), telemetry.text("endpoint"), telemetry.text("telemetryProvider"))
    });
    let geo_location = fields.block("geoLocation", |geo_location| {
        (geo_location.text_or_blank("cloudProvider"), geo_location.text_or_blank("cloudRegion"))
    });
    let (telemetry_enabled, telemetry_endpoint, telemetry_provider) = telemetry.unwrap_or_default();
    let (cloud_provider, cloud_region) = geo_location.unwrap_or_default();
    if fields.text("cluster_name").is_none() {
        fields.entry("project_name");
        fields.diagnostics.warn(
            &fields.span,
            "a registration with no `cluster_name` has no effect",
            "add one, or remove it",
        );
        return None;
    }
    Some(Registration {
        name: fields.required_name("cluster_name"),
        project: fields.required_name("project_name"),
        skip,
        telemetry_enabled,
        telemetry_endpoint,
        telemetry_provider,
        cloud_provider,
        cloud_region,
    })
}

/// Returns a skipped registration for a worker that this config does not register, so that the worker's credentials can
/// still be looked up.
fn external_registration(worker: &Worker, projects: &[Project], top: &Fields) -> Registration {
    let (name, project) = (&worker.name, projects.last().map(|project| project.name.clone()));
    let brings_credentials = text_at(&worker.release.values.value, &["controllerSecret", "token"]).is_some();
    if !worker.release.step.skip && !brings_credentials && !name.value.is_empty() {
        let problem = format!("no entry of `cluster_registration` has the `cluster_name` `{}`", name.value);
        let help = "add one; a worker and its registration have the same name";
        match &project {
            Some(Text { value: project, .. }) => top.diagnostics.warn(
                &name.span,
                format!("{problem}, so it must be in the project `{project}` already"),
                help,
            ),
            None => top.diagnostics.error(&name.span, problem, help),
        }
    }
    Registration {
        name: name.clone(),
        project: project.unwrap_or_else(|| name.clone()),
        skip: true,
        telemetry_enabled: None,
        telemetry_endpoint: None,
        telemetry_provider: None,
        cloud_provider: None,
        cloud_region: None,
    }
}

impl Switches {
    fn read(top: &Fields) -> Switches {
        let gateway_nodes = match (top.flag("kubeslice_precheck"), top.flag("add_node_label")) {
            (Some(true), Some(true)) => GatewayNodes::Label,
            (Some(true), _) => GatewayNodes::Require,
            (_, Some(true)) => {
                top.no_effect("add_node_label", "nodes are labelled only with `kubeslice_precheck: true`");
                GatewayNodes::Ignore
            }
            _ => GatewayNodes::Ignore,
        };
        Switches {
            install: top.flag("enable_install_worker").unwrap_or(true),
            generates_values: top.flag("enable_prepare_worker_values_file").unwrap_or(true),
            fetch_agent: top.flag("enable_autofetch_egsagent_endpoint_and_token").unwrap_or(false),
            fetch_monitoring: top.flag("global_auto_fetch_endpoint").unwrap_or(false),
            prometheus: PartialService::read(top, GLOBAL_PROMETHEUS),
            grafana: PartialService::read(top, GLOBAL_GRAFANA),
            gateway_nodes,
        }
    }
}

fn worker(fields: &Fields, globals: &Globals, switches: &Switches) -> Worker {
    let name = fields.required_name("name");
    let mut release = release::release(fields, globals, Role::Worker, switches.install);
    let endpoint = fields.text("worker_endpoint_override");
    let monitoring = monitoring(fields, switches);
    let written = &release.values;
    if text_at(&written.value, &["cluster", "name"]).is_some_and(|inline| inline != name.value) {
        let message = format!("`cluster.name` in these values is not the worker's name, `{}`", name.value);
        fields.diagnostics.error(&written.span, message, "remove `cluster.name`");
    }
    let agent = (switches.fetch_agent && switches.generates_values).then(|| Agent {
        written_endpoint: Text::new(text_at(&written.value, &AGENT_ENDPOINT).unwrap_or_default(), &written.span),
    });
    let overwritten: [(bool, &[&str]); 4] = [
        (endpoint.is_some(), &["cluster", "endpoint"]),
        (monitoring.is_some(), &["egs", "prometheusEndpoint"]),
        (monitoring.is_some(), &["egs", "grafanaDashboardBaseUrl"]),
        (agent.is_some(), &AGENT_ENDPOINT),
    ];
    let overwritten = overwritten.into_iter().filter(|(applies, _)| *applies);
    release.values.value =
        overwritten.fold(without_blank_credentials(&written.value), |values, (_, path)| without(&values, path));
    Worker { name, release, endpoint, monitoring, agent, gateway_nodes: switches.gateway_nodes }
}

fn without_blank_credentials(values: &Value) -> Value {
    let credentials = ["namespace", "endpoint", "ca.crt", "token"].map(|key| ["controllerSecret", key]);
    let paths = credentials.iter().chain(&[["cluster", "name"], ["cluster", "endpoint"]]);
    paths.fold(values.clone(), |values, path| without_blank(&values, path))
}

fn monitoring(fields: &Fields, switches: &Switches) -> Option<Monitoring> {
    let prometheus = PartialService::read(fields, LOCAL_PROMETHEUS).or(&switches.prometheus);
    let grafana = PartialService::read(fields, LOCAL_GRAFANA).or(&switches.grafana);
    if !fields.flag("local_auto_fetch_endpoint").unwrap_or(switches.fetch_monitoring) || !switches.generates_values {
        return None;
    }
    let both = prometheus.zip(grafana).map(|(prometheus, grafana)| Monitoring { prometheus, grafana });
    if both.is_none() {
        let help = "give the namespace and service name of both Prometheus and Grafana";
        fields.diagnostics.warn(&fields.span, "this worker's monitoring endpoints are not fetched", help);
    }
    both
}

/// A Service's settings from one block. Missing fields are inherited from the global block.
struct PartialService {
    namespace: Option<Text>,
    name: Option<Text>,
    service_type: Option<Text>,
}

impl PartialService {
    fn read(fields: &Fields, [namespace, name, service_type]: ServiceKeys) -> PartialService {
        let service_type = fields.value(service_type, Shape::OneOf(&["LoadBalancer", "NodePort", "ClusterIP"]));
        PartialService {
            namespace: fields.text(namespace),
            name: fields.text(name),
            service_type: service_type.and_then(|spanned| Some(Text::new(spanned.value.as_str()?, &spanned.span))),
        }
    }

    fn or(self, global: &PartialService) -> Option<Service> {
        Some(Service {
            namespace: self.namespace.or(global.namespace.clone())?,
            name: self.name.or(global.name.clone())?,
            service_type: self.service_type.or(global.service_type.clone()),
        })
    }
}
