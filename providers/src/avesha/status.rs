//! Adds the EGS UI's URL and the state of the EGS licence to the output of `egs status`. EGS is Avesha's GPU platform.

use egs_state::Object;

use crate::cluster::Api;
use crate::inspect::{Condition, RecordedObject, Status, list};
use crate::object::{self, each};

const UI_SERVICE: &str = "kubeslice-ui-proxy";
const CONTROLLER: &str = "kubeslice-controller-manager";
const LICENSE: &str = "egs-license-file";

pub(super) async fn add(status: &mut Status, objects: &[RecordedObject<'_>]) {
    let find = |kind: &str, name: &str| objects.iter().find(|it| it.object.kind == kind && it.object.name == name);
    if let Some(ui) = find("Service", UI_SERVICE) {
        status.ui = url(ui.api, ui.object).await;
    }
    let Some(controller) = find("Deployment", CONTROLLER) else { return };
    let license = object::core("Secret", controller.object.namespace.as_deref(), LICENSE);
    status.license = controller.api.metadata(&license).await.ok().map(|live| live.is_some());
    if status.license == Some(false)
        && let Some(health) = status.resources.iter_mut().find(|health| health.address == controller.address)
    {
        health.health = Condition::Unhealthy;
        health.problems.push(format!("it has no licence: the Secret {LICENSE} is missing"));
    }
}

/// Returns the URL of the UI's Service, in the same form as the `url` output of the `ui` module.
async fn url(api: &Api, service: &Object) -> Option<String> {
    let service = api.get(service).await.ok()??;
    let (spec, ingress) = (&service["spec"], &service["status"]["loadBalancer"]["ingress"][0]);
    let address = match spec["type"].as_str()? {
        "LoadBalancer" => ingress["hostname"].as_str().or(ingress["ip"].as_str())?.to_owned(),
        "NodePort" => {
            let nodes = list(api, "v1", "Node", None).await.ok()?;
            let internal = each(&nodes.first()?["status"]["addresses"]).filter(|it| it["type"] == "InternalIP");
            let address = internal.filter_map(|it| it["address"].as_str()).find(|it| !it.contains(':'))?;
            format!("{address}:{}", spec["ports"][0]["nodePort"])
        }
        _ => format!("{}:{}", spec["clusterIP"].as_str()?, spec["ports"][0]["port"]),
    };
    Some(format!("https://{address}"))
}
