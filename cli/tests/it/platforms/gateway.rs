//! A test of the `gateway` module, which installs Envoy Gateway and a Gateway.

use serde_json::json;

use super::Example;

#[test]
fn the_gateway_outputs_its_hostname_or_ip_and_is_reported_if_it_gets_none() {
    let example = Example::start("gateway");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    example.converge();
    let gateway = hub.get("gateway.networking.k8s.io/v1", "Gateway", Some("envoy-gateway"), "edge").unwrap();
    assert_eq!(example.output("address"), gateway["status"]["addresses"][0]["value"]);
    let annotations = json!({"service.beta.kubernetes.io/aws-load-balancer-type": "nlb"});
    assert_eq!(gateway["spec"]["infrastructure"]["annotations"], annotations);
    let among = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["envoy-gateway", "apps"]});
    let routes = json!({"namespaces": {"from": "Selector", "selector": {"matchExpressions": [among]}}});
    assert_eq!(
        gateway["spec"]["listeners"][1],
        json!({"name": "grpc", "port": 10081, "protocol": "TCP", "allowedRoutes": routes})
    );

    let proxy = || {
        let proxy = hub.get("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy", Some("envoy-gateway-system"), "eg");
        proxy.unwrap()["spec"]["provider"]["kubernetes"]["envoyDeployment"].clone()
    };
    assert_eq!(proxy(), json!({"replicas": 2}));
    project.edit("egs.yaml", |config| config["resources"]["edge"]["with"]["proxy_image"] = json!("r.invalid/envoy:1"));
    project.egs("images").run().assert_success().assert_stdout("r.invalid/envoy:1");
    hub.edit_status(&gateway, json!({"addresses": [{"type": "IPAddress", "value": "192.0.2.7"}]}));
    example.converge();
    assert_eq!(proxy()["container"]["image"], "r.invalid/envoy:1");
    assert_eq!(example.output("address"), "192.0.2.7");

    hub.edit_status(
        &gateway,
        json!({"conditions": [{"type": "Programmed", "status": "False", "reason": "AddressNotAssigned"}]}),
    );
    project.edit("egs.yaml", |config| config["resources"]["edge"]["timeout"] = json!("1s"));
    let waited = project.egs("apply --sandbox --auto-approve").run().assert_failure().assert_stderr("gave up after 1s");
    waited.assert_stderr("Gateway envoy-gateway/edge").assert_stderr("Programmed is False: AddressNotAssigned");
    project.replace("egs.yaml", "timeout: 1s", "timeout: 5m");
    hub.edit_status(&gateway, gateway["status"].clone());
    example.converge();
    example.destroy(&[]);

    let bundle = |version| json!({"gateway.networking.k8s.io/bundle-version": version, "api-approved.kubernetes.io": "unapproved"});
    let text = project.read("../charts/gateway/crds/all.yaml");
    let mut crd: serde_json::Value = serde_yaml::from_str(text.split("\n---").next().unwrap()).unwrap();
    crd["metadata"]["annotations"] = bundle("v1.10.0");
    hub.apply(crd.clone());
    crd["metadata"]["annotations"] = bundle("v1.9.0");
    project.write("../charts/gateway/crds/a.yaml", &crd.to_string());
    project.egs("plan --sandbox").run().assert_success().assert_stdout("whoever has installed v1.10.0");
}
