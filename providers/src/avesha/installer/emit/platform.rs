//! Emits the `egs.yaml` resources for the EGS platform in an installer config: the controller, the UI, projects,
//! cluster registrations and workers. Each resource uses a built-in module. The *hub* is the controller's cluster. EGS
//! is Avesha's GPU platform.

use egs_engine::yaml::Node;
use serde_json::json;

use super::builder::{Expression, MapBuilder, Secret};
use super::prerequisites::Prerequisites;
use super::resources::{Resources, distinct_names, with_chart};
use crate::avesha::installer::model::{
    Agent, GatewayNodes, Installer, Monitoring, Registration, Release, Service, Worker,
};
use crate::avesha::installer::values;

const PROMETHEUS_PORT: u16 = 9090;
/// The path of the Grafana GPU dashboard that the UI links to.
const DASHBOARD_PATH: &str = "/d/Oxed_c6Wz";

/// Adds the platform's resources to `resources`.
pub(super) struct Platform<'a, 'b> {
    pub installer: &'a Installer,
    /// The manifests and commands that were already emitted. The last one on a cluster is its *barrier*, which later
    /// resources wait for.
    pub prerequisites: &'a Prerequisites,
    pub resources: &'a mut Resources<'b>,
}

impl Platform<'_, '_> {
    pub fn add(mut self) {
        let installer = self.installer;
        let controller = installer.controller.as_ref().map(|release| self.hub_release("controller", release, None));
        if let Some(ui) = &installer.ui {
            let follows = installer.controller.as_ref().is_some_and(|controller| verify_each_other(controller, ui));
            self.hub_release("ui", ui, controller.clone().filter(|_| follows));
        }
        let after_controller =
            controller.map_or_else(|| self.prerequisites.barrier(installer.hub.cluster), |key| vec![key]);
        for project in &installer.projects {
            let span = &project.name.span;
            let with = MapBuilder::new(span).set("name", &project.name).set("username", &project.username);
            let builder = self.resources.begin("project", installer.hub.cluster, project.skip, span);
            let resource = builder
                .set("needs", after_controller.clone())
                .set("with", with.set("namespace", &installer.hub.namespace));
            self.resources.add(&format!("project[{}]", project.name.value), resource);
        }
        let choices =
            |own: &Registration| [own.name.value.clone(), format!("{}@{}", own.name.value, own.project.value)];
        let names = distinct_names(&installer.registrations.iter().map(choices).collect::<Vec<_>>());
        let mut unmatched: Vec<&Worker> = installer.workers.iter().collect();
        for (registration, name) in installer.registrations.iter().zip(names) {
            let key = format!("registration[{name}]");
            let workers: Vec<_> =
                unmatched.extract_if(.., |worker| worker.name.value == registration.name.value).collect();
            // When a worker's cluster is marked as gone, its registration is omitted too, and so gets removed.
            if !workers.is_empty() && workers.iter().all(|worker| installer.is_gone(worker.release.step.cluster)) {
                continue;
            }
            let fetched = workers.first().and_then(|worker| Some(self.monitoring(worker, worker.monitoring.as_ref()?)));
            let resource = self.registration(registration, fetched.as_ref(), &after_controller);
            self.resources.add(&key, resource);
            workers.into_iter().for_each(|worker| self.worker(worker, &key, fetched.as_ref()));
        }
    }

    /// Adds the controller or the UI, and returns the resource key that dependents should wait for.
    fn hub_release(&mut self, module: &str, release: &Release, after: Option<String>) -> String {
        let needs: Vec<_> = self.prerequisites.barrier(release.step.cluster).into_iter().chain(after).collect();
        let resource =
            self.resources.begin_step(module, &release.step).set("needs", needs).set("with", inputs(release));
        self.resources.add_step(module, resource, &release.step)
    }

    fn registration(
        &mut self,
        own: &Registration,
        fetched: Option<&MonitoringResources>,
        after_controller: &[String],
    ) -> MapBuilder {
        let span = &own.name.span;
        let telemetry = MapBuilder::new(span).set("enabled", own.telemetry_enabled.as_ref());
        let telemetry = match fetched {
            Some(fetched) => telemetry.set("endpoint", Expression::output(&fetched.prometheus, ".url")),
            None => telemetry.set("endpoint", own.telemetry_endpoint.as_ref()),
        };
        let geo_location = MapBuilder::new(span).set("cloudProvider", own.cloud_provider.as_ref());
        let with = MapBuilder::new(span)
            .set("name", &own.name)
            .set("telemetry", telemetry.set("telemetryProvider", own.telemetry_provider.as_ref()))
            .set("geo_location", geo_location.set("cloudRegion", own.cloud_region.as_ref()));
        let resource = self.resources.begin("registration", self.installer.hub.cluster, own.skip, span);
        let project = format!("project[{}]", own.project.value);
        if self.resources.tree.has(&project) {
            resource.set("with", with.set("project", Expression::output(&project, "")))
        } else {
            let with = with.set("project", MapBuilder::new(span).set("name", &own.project));
            resource.set("needs", after_controller.to_vec()).set("with", with)
        }
    }

    /// Adds the resources that look up a worker's Prometheus and Grafana URLs. They are added for a skipped worker too,
    /// so that skipping it does not change its registration.
    fn monitoring(&mut self, worker: &Worker, Monitoring { prometheus, grafana }: &Monitoring) -> MonitoringResources {
        let in_cluster = format!(
            "http://{}.{}.svc.cluster.local:{PROMETHEUS_PORT}",
            prometheus.name.value, prometheus.namespace.value
        );
        let prometheus_inputs = service_inputs(prometheus)
            .set("load_balancer_port", egs_engine::Value::from(json!(PROMETHEUS_PORT)))
            .set("service_type", prometheus.service_type.as_ref())
            .set("fallback", in_cluster);
        MonitoringResources {
            prometheus: self.worker_service("prometheus", worker, prometheus, prometheus_inputs),
            grafana: self.worker_service(
                "grafana",
                worker,
                grafana,
                service_inputs(grafana).set("path", DASHBOARD_PATH),
            ),
        }
    }

    fn worker_service(&mut self, bare_key: &str, worker: &Worker, service: &Service, inputs: MapBuilder) -> String {
        let step = &worker.release.step;
        // The lookup does not wait for the whole monitoring chart. The inferred dependency lets the worker start as
        // soon as the chart's Service exists.
        let needs = self.prerequisites.barrier(step.cluster);
        let resource = self.resources.begin("service_url", step.cluster, step.skip, &service.name.span);
        let key = format!("{bare_key}[{}]", worker.name.value);
        self.resources.add(&key, resource.set("needs", needs).set("with", inputs));
        key
    }

    fn worker(&mut self, worker: &Worker, registration: &str, fetched: Option<&MonitoringResources>) {
        let (release, step) = (&worker.release, &worker.release.step);
        let ui = worker.agent.as_ref().map(|agent| self.ui_for(worker, agent));
        let local_model = |key| values::text_at(&release.values.value, &["kserve", "localmodel", key]);
        let model_jobs = local_model("enabled").filter(|enabled| enabled == "true");
        let model_jobs =
            model_jobs.map(|_| vec![local_model("jobNamespace").unwrap_or("kserve-localmodel-jobs".into())]);
        let with = inputs(release)
            .set("hook_namespaces", model_jobs)
            .set("registration", Expression::output(registration, ""))
            .set("ui", ui.map(|key| Expression::output(&key, "")))
            .set("endpoint", worker.endpoint.as_ref())
            .set("prometheus_url", fetched.map(|fetched| Expression::output(&fetched.prometheus, ".url")))
            .set("grafana_url", fetched.map(|fetched| Expression::output(&fetched.grafana, ".url")))
            .set("label_gateway_nodes", worker.gateway_nodes == GatewayNodes::Label);
        let mut needs = self.prerequisites.barrier(step.cluster);
        needs.extend((worker.gateway_nodes == GatewayNodes::Require).then(|| self.gateway_check(worker)));
        let resource = self.resources.begin_step("worker", step).set("needs", needs).set("with", with);
        self.resources.add_step(&format!("worker[{}]", worker.name.value), resource, step);
    }

    /// Returns the key of the resource that gives the UI's URL to a worker's agent. A UI that this config does not
    /// install may not exist, and then the endpoint in the config is used.
    fn ui_for(&mut self, worker: &Worker, agent: &Agent) -> String {
        let (cluster, namespace) = match &self.installer.ui {
            Some(ui) if !ui.step.skip => return "ui".to_owned(),
            Some(ui) => (ui.step.cluster, &ui.step.namespace),
            None => (self.installer.hub.cluster, &self.installer.hub.namespace),
        };
        let with = MapBuilder::new(&worker.name.span)
            .set("namespace", namespace)
            .set("name", "kubeslice-ui-proxy")
            .set("scheme", "https")
            .set("prefer_external_ip", false)
            .set("fallback", &agent.written_endpoint);
        let resource = self.resources.begin("service_url", cluster, worker.release.step.skip, &worker.name.span);
        let key = format!("ui-proxy[{}]", worker.name.value);
        self.resources.add(&key, resource.set("with", with));
        key
    }

    /// Adds a lookup that fails unless the worker's cluster has a gateway node, and returns its key.
    fn gateway_check(&mut self, worker: &Worker) -> String {
        let step = &worker.release.step;
        let nodes = self
            .resources
            .begin_step("lookup", step)
            .set("needs", self.prerequisites.barrier(step.cluster))
            .set("api_version", "v1")
            .set("kind", "Node")
            .set("selector", "kubeslice.io/node-type=gateway")
            .set("until", Expression("self.found".to_owned()))
            .set("timeout", "5s");
        let key = format!("gateway-nodes[{}]", worker.name.value);
        self.resources.add(&key, nodes);
        key
    }
}

/// The keys of the resources that look up a worker's monitoring URLs.
struct MonitoringResources {
    prometheus: String,
    grafana: String,
}

fn inputs(release: &Release) -> MapBuilder {
    let pull_secret = release.login.as_ref().map(|login| {
        MapBuilder::new(&login.username.span)
            .set("registry", &login.registry)
            .set("username", &login.username)
            .set("password", Secret(&login.password))
            .set("email", login.email.as_ref())
    });
    let values =
        Node::literal_like(&release.values.value, &Vec::from_iter(&release.inline_values), &release.values.span);
    with_chart(MapBuilder::new(&release.step.span), release).set("pull_secret", pull_secret).set("values", values)
}

fn service_inputs(service: &Service) -> MapBuilder {
    MapBuilder::new(&service.name.span).set("namespace", &service.namespace).set("name", &service.name)
}

/// Whether `verify_install` of either release would see the other's pods. Verification checks every pod in a namespace,
/// so the two releases must then be installed one after the other.
fn verify_each_other(controller: &Release, ui: &Release) -> bool {
    let (controller, ui) = (&controller.step, &ui.step);
    let share_namespace = controller.cluster == ui.cluster && controller.namespace.value == ui.namespace.value;
    share_namespace && (controller.verify.is_some() || ui.verify.is_some())
}
