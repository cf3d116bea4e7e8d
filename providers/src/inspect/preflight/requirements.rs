//! Collects what a plan needs from one cluster, as the input of the preflight checks.

use std::collections::BTreeSet;

use egs_engine::provider::EffectKind;
use egs_engine::{Action, Change, ResourceView, StateLocation};
use egs_state::Object;
use futures::future::join_all;

use super::ConfigAndPlan;
use crate::backend::stack_record;
use crate::cluster::{Api, rescope};
use crate::object::{self, CrdInfo, Desired};
use crate::resource;
use crate::resource::RunContext;

#[derive(Default)]
pub(crate) struct Requirements<'a> {
    /// The config's resources on this cluster that the run does not skip, or `None` if no config names the cluster.
    pub views: Option<Vec<ResourceView<'a>>>,
    /// The namespaces of the Helm releases.
    pub namespaces: BTreeSet<String>,
    /// The desired objects of the resources that change, including Helm hooks.
    pub objects: Vec<Desired>,
    /// The objects that the plan creates.
    pub created: BTreeSet<Object>,
    /// The addresses of the resources whose objects are known only after apply.
    pub unrendered: Vec<String>,
    /// The API requests that the apply makes: each a verb, and a nameless object that gives the kind and the namespace.
    pub requests: BTreeSet<(&'static str, Object)>,
}

impl<'a> Requirements<'a> {
    pub async fn of(
        run: &RunContext,
        api: &Api,
        cluster: &str,
        config_and_plan: Option<ConfigAndPlan<'a>>,
    ) -> Requirements<'a> {
        let Some((config, plan)) = config_and_plan.filter(|(config, _)| config.clusters().any(|it| it.name == cluster))
        else {
            return Requirements::default();
        };
        let plan = plan.as_ref().ok();
        let mut views = plan.map_or_else(|| config.views(), |plan| plan.views());
        views.retain(|view| view.is_active && view.cluster == Some(cluster));
        let changes = Vec::from_iter(plan.iter().flat_map(|plan| plan.changes()));
        let is_changing = |view: &&ResourceView<'_>| {
            plan.is_none() || changes.iter().any(|it| it.address == *view.address && !it.is_removal())
        };
        let mut requirements = Requirements {
            namespaces: views.iter().filter_map(release_namespace).map(str::to_owned).collect(),
            ..Requirements::default()
        };
        let renders = views.iter().filter(is_changing).map(async |view| {
            (view, async { resource::named(view.config.type_name).ok()?.objects(run, &view.config).await.ok()? }.await)
        });
        for (view, objects) in join_all(renders).await {
            requirements.unrendered.extend(objects.is_none().then(|| view.address.to_string()));
            requirements.objects.extend(objects.into_iter().flatten());
        }
        let definitions = Vec::from_iter(requirements.objects.iter().filter_map(CrdInfo::of));
        // A discovery error is ignored here, because the later checks fail too and report it.
        let _ = rescope(api, &definitions, requirements.objects.iter_mut().map(|it| &mut it.object).collect()).await;

        views.iter().for_each(|view| requirements.add_reads(view));
        for change in
            changes.iter().filter(|it| [&it.cluster, &it.from_cluster].iter().any(|it| it.as_deref() == Some(cluster)))
        {
            requirements.add_change(change, views.iter().find(|view| *view.address == change.address));
        }
        if plan.is_none() {
            requirements.created = requirements.objects.iter().map(|it| it.object.clone()).collect();
            requirements
                .created
                .clone()
                .iter()
                .for_each(|object| requirements.add(&["get", "create", "patch"], object));
        }
        for (verb, secret) in stack_record::needed_rights(api, config.name()).await {
            requirements.add(&[verb], &secret);
        }
        // The right to read a namespace can be granted within that namespace.
        requirements.add(&["get"], &object::core("Namespace", api.access().home_namespace.as_deref(), ""));
        if let (StateLocation::Kubernetes { namespace }, [home]) =
            (&config.storage().location, &config.storage().clusters[..])
            && home.name == cluster
        {
            requirements
                .add(&["get", "list", "create", "update", "delete"], &object::core("Secret", Some(namespace), ""));
            requirements
                .add(&["get", "create", "update"], &of_kind("coordination.k8s.io/v1", "Lease", Some(namespace)));
        }
        Requirements { views: Some(views), ..requirements }
    }

    fn add(&mut self, verbs: &[&'static str], object: &Object) {
        self.requests.extend(verbs.iter().map(|verb| (*verb, Object { name: String::new(), ..object.clone() })));
    }

    fn add_reads(&mut self, view: &ResourceView<'_>) {
        let text = |field| view.config.inputs.get(field).as_str();
        if let (Some(api_version), Some(kind)) = (text("api_version"), text("kind")) {
            self.add(&["get", "list"], &of_kind(api_version, kind, text("namespace")));
        }
        if let Some(namespace) = release_namespace(view) {
            self.add(&["get", "list"], &object::core("Secret", Some(namespace), ""));
        }
        if view.is("service_url", "lookup") {
            self.add(&["list"], &object::core("Node", None, ""));
        }
    }

    fn add_change(&mut self, change: &Change, view: Option<&ResourceView<'_>>) {
        for object in &change.objects {
            // A server-side apply needs `patch` even to create an object, and waiting for readiness needs `list`.
            self.add(&["get", "list"], &object.object);
            self.add(
                match object.action {
                    Action::Create => &["create", "patch"],
                    Action::Replace => &["delete", "create", "patch"],
                    Action::Delete => &["delete"],
                    _ => &["patch"],
                },
                &object.object,
            );
            self.created.extend((object.action == Action::Create).then(|| object.object.clone()));
            if crate::object::diff::has_rolling_updates(&object.object) {
                let namespace = object.object.namespace.as_deref();
                self.add(&["list"], &of_kind("apps/v1", "ReplicaSet", namespace));
                self.add(&["list"], &object::core("Pod", namespace, ""));
            }
        }
        for hook in change.effects.iter().filter(|effect| effect.kind == EffectKind::Hook) {
            self.add(&["get", "list", "watch", "create", "patch", "delete"], &hook.object);
        }
        if change.type_name == "chart" {
            let of_its_objects = || change.objects.iter().find_map(|it| it.object.namespace.as_deref());
            let records = object::core("Secret", view.and_then(release_namespace).or_else(of_its_objects), "");
            self.add(
                if change.action == Action::Create { &["create", "patch"] } else { &["create", "patch", "delete"] },
                &records,
            );
        }
        if let Some(namespace) = view.and_then(|view| view.config.inputs.get("service").get("namespace").as_str()) {
            self.add(&["get", "create"], &object::core("Service/proxy", Some(namespace), ""));
        }
    }
}

fn release_namespace<'a>(view: &'a ResourceView<'_>) -> Option<&'a str> {
    (view.config.type_name == "chart").then(|| view.config.inputs.get("namespace").as_str().unwrap_or("default"))
}

fn of_kind(api_version: &str, kind: &str, namespace: Option<&str>) -> Object {
    Object { api_version: api_version.to_owned(), ..object::core(kind, namespace, "") }
}
