# These rules simulate the Kubermatic installer and the operator that it installs.

- name: kubermatic-installer
  for: {apiVersion: v1, kind: ConfigMap, metadata: {name: stand-in-kubermatic-installer, namespace: kube-system}}
  keep: true
  create:
    - &namespace {apiVersion: v1, kind: Namespace, metadata: {name: kubermatic}}
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: seeds.kubermatic.k8c.io}
      spec:
        group: kubermatic.k8c.io
        scope: Namespaced
        names: {kind: Seed, plural: seeds}
        versions:
          - name: v1
            served: true
            storage: true
            subresources: {status: {}}
            schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}

- name: seed
  for: {apiVersion: kubermatic.k8c.io/v1, kind: Seed}
  finalizer: kubermatic.k8c.io/cleanup
  status: {phase: Healthy}
  on_cluster: ${object.metadata.annotations.egs/cluster}
  keep: true
  create:
    - *namespace
    - apiVersion: v1
      kind: Service
      metadata: {name: nodeport-proxy, namespace: kubermatic}
      spec: {type: LoadBalancer, ports: [{port: 443}]}
