# What an installer can see of the KubeSlice controller, the worker's operator and the worker chart's hooks.
# docs/sandbox.md describes the format.

- name: project-namespace
  for: &project
    apiVersion: controller.kubeslice.io/v1alpha1
    kind: Project
  while: &controller-runs
    - available: true
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: kubeslice-controller-manager}
  create:
    - apiVersion: v1
      kind: Namespace
      metadata:
        name: kubeslice-${object.metadata.name}

- name: project-user
  for: *project
  each: object.spec.serviceAccount.readWrite
  while: *controller-runs
  create:
    - apiVersion: v1
      kind: Secret
      metadata:
        name: kubeslice-rbac-rw-${item}
        namespace: kubeslice-${object.metadata.name}
      stringData:
        token: ${token}

- name: worker-credentials
  for: &cluster
    apiVersion: controller.kubeslice.io/v1alpha1
    kind: Cluster
    metadata: {namespace: "kubeslice-*"}
  while: *controller-runs
  create:
    - apiVersion: v1
      kind: Secret
      metadata: &worker-secret
        name: kubeslice-rbac-worker-${object.metadata.name}
        namespace: ${object.metadata.namespace}
      stringData:
        token: ${token}
        ca.crt: ${cluster.ca}
        namespace: ${object.metadata.namespace}

# The real Secret is filled in steps too, which trips a reader that waits only for it to exist.
- name: worker-identity
  for: *cluster
  while: *controller-runs
  delay_ms: 500
  create:
    - apiVersion: v1
      kind: Secret
      metadata: *worker-secret
      stringData:
        clusterName: ${object.metadata.name}
        controllerEndpoint: ${cluster.server}

- name: worker-deregistration
  for: *cluster
  while:
    - available: true
      on_any_cluster: true
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: kubeslice-operator}
        spec:
          template:
            spec:
              containers:
                - env:
                    - name: CLUSTER_NAME
                      value: ${object.metadata.name}
  finalizer: worker.kubeslice.io/cluster-deregister-finalizer

- name: worker-hook-namespaces
  for:
    apiVersion: batch/v1
    kind: Job
    metadata: {name: "*-ensure-namespaces"}
  keep: true
  create:
    - {apiVersion: v1, kind: Namespace, metadata: {name: spire}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: kubeslice-nsm-webhook-system}}
