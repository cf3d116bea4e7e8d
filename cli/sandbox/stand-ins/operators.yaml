# These rules simulate operators only by the status that they give to their custom resources.

- name: cluster-policy
  for: {apiVersion: nvidia.com/v1, kind: ClusterPolicy}
  while: &gpu-operator-runs
    - available: true
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: "*gpu-operator"}}
  # A cluster with GPU nodes has a fuller stand-in, which is code.
  unless: &has-gpu-nodes {object: {apiVersion: v1, kind: Node, metadata: {name: gpu-1}}}
  status: &driver-ready
    state: ready
    conditions:
      - &ready
        type: Ready
        status: "True"
        reason: Reconciled
        message: ""
        observedGeneration: ${object.metadata.generation}
        lastTransitionTime: "1970-01-01T00:00:00Z"

- name: nvidia-driver
  for: {apiVersion: nvidia.com/v1alpha1, kind: NVIDIADriver}
  while: *gpu-operator-runs
  unless: *has-gpu-nodes
  status: *driver-ready

# Charts give the Prometheus operator many names.
- name: prometheus
  for: {apiVersion: monitoring.coreos.com/v1, kind: Prometheus}
  while: &an-operator-runs
    - available: true
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: "*-operator"}}
  status: &monitoring
    paused: false
    replicas: 1
    updatedReplicas: 1
    availableReplicas: 1
    unavailableReplicas: 0
    conditions: [{<<: *ready, type: Available}, {<<: *ready, type: Reconciled}]

- name: alertmanager
  for: {apiVersion: monitoring.coreos.com/v1, kind: Alertmanager}
  while: *an-operator-runs
  status: *monitoring

- name: ray-cluster
  for: {apiVersion: ray.io/v1, kind: RayCluster}
  while: *an-operator-runs
  status: {conditions: [{<<: *ready, type: HeadPodReady}]}

- name: external-secret
  for: {apiVersion: external-secrets.io/v1, kind: ExternalSecret}
  while:
    - available: true
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: "*external-secrets"}}
  status: {conditions: [{type: Ready, status: "True", reason: SecretSynced}]}

- name: postgres-cluster
  for: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster}
  while:
    - available: true
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {labels: {app.kubernetes.io/name: cloudnative-pg}}}
  status: {phase: Cluster in healthy state, readyInstances: "${object.spec.instances}", conditions: [*ready]}

- name: kubermatic-configuration
  for: {apiVersion: kubermatic.k8c.io/v1, kind: KubermaticConfiguration}
  while: *an-operator-runs
  status: {kubermaticVersion: v0.0.0}
