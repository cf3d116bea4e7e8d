# These rules simulate cert-manager's controller and CA injector.

- name: issuer-ready
  for: {apiVersion: cert-manager.io/v1, kind: Issuer}
  while: &cert-manager-runs
    - available: true
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {labels: {app.kubernetes.io/name: cert-manager}}}
  status: &ready
    conditions: [{type: Ready, status: "True", observedGeneration: "${object.metadata.generation}"}]

- name: cluster-issuer-ready
  for: {apiVersion: cert-manager.io/v1, kind: ClusterIssuer}
  while: *cert-manager-runs
  status: *ready

# As with the real one, the Secret outlives its Certificate.
- name: certificate
  for: {apiVersion: cert-manager.io/v1, kind: Certificate}
  while: *cert-manager-runs
  status: *ready
  keep: true
  create:
    - apiVersion: v1
      kind: Secret
      type: kubernetes.io/tls
      metadata:
        name: ${object.spec.secretName}
        namespace: ${object.metadata.namespace}
        annotations: {cert-manager.io/certificate-name: "${object.metadata.name}"}
      stringData: {ca.crt: "${cluster.ca}", tls.crt: "${cluster.ca}", tls.key: "${token}"}

- name: inject-mutating
  for:
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata: &injected {annotations: {cert-manager.io/inject-ca-from: "*"}}
  while: *cert-manager-runs
  patch:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata: {name: "${object.metadata.name}"}
      webhooks: &bundle [{name: "${item.name}", clientConfig: {caBundle: "${cluster.ca_base64}"}}]
  each: object.webhooks

- name: inject-validating
  for: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: *injected}
  while: *cert-manager-runs
  patch:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: "${object.metadata.name}"}
      webhooks: *bundle
  each: object.webhooks
