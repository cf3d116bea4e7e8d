# These rules simulate the operator of the NVIDIA Cluster Agent (NVCA), and the agent.

- name: nvca-backend
  for: {apiVersion: v1, kind: ConfigMap, metadata: {name: nvcfbackend-self-managed}}
  parse: /data/cluster-dto.yaml
  while:
    - &operator-runs
      available: true
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: nvca-operator}}
  create:
    - apiVersion: nvcf.nvidia.io/v1
      kind: NVCFBackend
      metadata: {name: "${parsed.clusterName}", namespace: "${object.metadata.namespace}"}
      spec: {clusterConfig: {clusterId: "${parsed.clusterId}"}}

- name: nvca-agent
  for: {apiVersion: nvcf.nvidia.io/v1, kind: NVCFBackend}
  while:
    - *operator-runs
    - on_any_cluster: true
      object:
        apiVersion: stand-in/v1
        kind: NvcfRegistration
        metadata: {uid: "${object.spec.clusterConfig.clusterId}"}
        keys: ${cluster.keys}
  status: {agentStatus: healthy}

- name: nvca-pull-secret
  for: {apiVersion: nvcf.nvidia.io/v1, kind: NVCFBackend}
  while: [*operator-runs]
  create:
    - {apiVersion: v1, kind: Namespace, metadata: {name: nvca-system}}
    - apiVersion: v1
      kind: Secret
      type: kubernetes.io/dockerconfigjson
      metadata: {name: nvcr-pull-secret, namespace: nvca-system}
      stringData: {.dockerconfigjson: '{"auths": {}}'}

- name: nvca-cleanup
  for: {apiVersion: batch/v1, kind: Job, metadata: {name: nvca-operator-pre-delete-cleanup}}
  patch:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: nvca-operator-shutdown-sentinel, namespace: "${object.metadata.namespace}", finalizers: []}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: &freed {name: nvca-operator, finalizers: []}}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: *freed}
