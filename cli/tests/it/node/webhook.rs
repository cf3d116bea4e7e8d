//! Checks on a real node that one apply can install an admission webhook together with objects that it must admit.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{App, Type, Workload};
use crate::types::live_object;

as_chart_and_manifest!(custom_resources_wait_for_a_webhook_in_the_same_apply);

/// The kind sorts before `MutatingWebhookConfiguration`, so applying in alphabetical order would bypass the webhook.
const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.$NAME.example.com}
spec:
  group: $NAME.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties: {spec: {type: object, properties: {size: {type: integer}, admittedBy: {type: string}}}}";

const OBJECTS: &str = r#"
{apiVersion: $NAME.example.com/v1, kind: Gadget, metadata: {name: small}, spec: {size: 1}}
---
{apiVersion: $NAME.example.com/v1, kind: Gadget, metadata: {name: large}, spec: {size: 9}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: $NAME}
webhooks:
  - name: gadgets.$NAME.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    rules: [{apiGroups: [$NAME.example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE, UPDATE]}]
    clientConfig:
      service: {namespace: $NAME, name: webhook}
      caBundle: $CERTIFICATE
---
apiVersion: v1
kind: Service
metadata: {name: webhook}
spec: {selector: {app: webhook}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: v1
kind: Secret
metadata: {name: webhook}
data:
  tls.crt: $CERTIFICATE
  tls.key: $KEY"#;

/// A script that answers one AdmissionReview from standard input, with a patch that records the pod's name.
const ADMIT: &str = r#"
length=0
while read -r name value && [ -n "$value" ]; do
  if [ "$name" = Content-Length: ]; then length=$(echo "$value" | tr -d '\r'); fi
done
uid=$(head -c "$length" | sed 's/.*"request":{"uid":"\([^"]*\)".*/\1/')
patch=$(printf '[{"op": "add", "path": "/spec/admittedBy", "value": "%s"}]' "$HOSTNAME" | base64 | tr -d '\n')
body=$(printf '{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
  "response": {"uid": "%s", "allowed": true, "patchType": "JSONPatch", "patch": "%s"} }' "$uid" "$patch")
printf 'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %s\r\nConnection: close\r\n\r\n%s' \
  "${#body}" "$body"
"#;

/// The webhook server. It starts late, so that a write that does not wait for it is rejected.
const SERVE: &str = r#"trap exit TERM; printf %s "$ADMIT" >/tmp/admit; sleep 5
socat OPENSSL-LISTEN:8443,fork,verify=0,cert=/tls/tls.crt,key=/tls/tls.key EXEC:'sh /tmp/admit' & wait"#;

fn custom_resources_wait_for_a_webhook_in_the_same_apply(app: App) {
    let server = Workload::new("Deployment", "webhook", SERVE)
        .container("env", json!([{"name": "ADMIT", "value": ADMIT}]))
        .container("readinessProbe", json!({"tcpSocket": {"port": 8443}, "periodSeconds": 1}))
        .container("volumeMounts", json!([{"name": "tls", "mountPath": "/tls"}]))
        .pod("volumes", json!([{"name": "tls", "secret": {"secretName": "webhook"}}]))
        .yaml();
    let host = format!("webhook.{}.svc", app.project.name());
    let objects = |certificate: &str, key: &str| OBJECTS.replace("$CERTIFICATE", certificate).replace("$KEY", key);
    match app.resource_type {
        Type::Chart => {
            let generate = format!(r#"{{{{ $tls := genSelfSignedCert "webhook" nil (list "{host}") 1 }}}}"#);
            let objects = objects("{{ b64enc $tls.Cert }}", "{{ b64enc $tls.Key }}");
            app.objects(&[&(generate + &objects), &server]);
            app.project.write("chart/crds/gadgets.yaml", CRD);
        }
        Type::Manifest => {
            let tls = rcgen::generate_simple_self_signed([host]).unwrap();
            let objects = objects(&STANDARD.encode(tls.cert.pem()), &STANDARD.encode(tls.signing_key.serialize_pem()));
            app.objects(&[&objects, &server, CRD]);
        }
    }
    app.config("", "timeout: 3m");
    app.project.apply();

    let (api_version, pod) = (format!("{}.example.com/v1", app.project.name()), app.pod("webhook"));
    // A control object that the test creates tells a broken webhook from one that egs did not wait for.
    let metadata = json!({"name": "control", "namespace": app.project.name()});
    let control = json!({"apiVersion": api_version, "kind": "Gadget", "metadata": metadata, "spec": {}});
    assert_eq!(app.project.cluster("hub").apply(control)["spec"]["admittedBy"], pod["metadata"]["name"]);
    for (name, size) in [("small", 1), ("large", 9)] {
        let gadget = live_object(&app.project, &api_version, "Gadget", name).unwrap();
        assert_eq!(
            gadget["spec"],
            json!({"size": size, "admittedBy": pod["metadata"]["name"]}),
            "{name} skipped the webhook"
        );
        // A later generation would mean that the object was first stored without the webhook.
        assert_eq!(gadget["metadata"]["generation"], 1);
    }
    app.project.plan().assert_empty();
}
