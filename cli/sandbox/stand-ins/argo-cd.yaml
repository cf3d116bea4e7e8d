# These rules simulate Argo CD. As with the real one, an Application's objects remain after it is deleted.

- name: application
  for: {apiVersion: argoproj.io/v1alpha1, kind: Application}
  while: &argo-runs
    - available: true
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: argocd-server}}
  status: {sync: {status: Synced}, health: {status: Healthy}}

- name: application-source
  for: {apiVersion: argoproj.io/v1alpha1, kind: Application}
  while: *argo-runs
  status: {sync: {status: Synced, comparedTo: {destination: "${object.spec.destination}", source: "${object.spec.source}"}}}

- name: application-sources
  for: {apiVersion: argoproj.io/v1alpha1, kind: Application}
  while: *argo-runs
  status: {sync: {status: Synced, comparedTo: {destination: "${object.spec.destination}", sources: "${object.spec.sources}"}}}

- name: admin-password
  for: {apiVersion: apps/v1, kind: Deployment, metadata: {name: argocd-server}}
  create:
    - apiVersion: v1
      kind: Secret
      metadata: {name: argocd-initial-admin-secret, namespace: "${object.metadata.namespace}"}
      stringData: {password: "${token}"}

- name: app-project
  for: {apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}}
  while: *argo-runs
  finalizer: resources-finalizer.argocd.argoproj.io

- name: nginx-application
  for: {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: nginx-ingress-controller}}
  while: *argo-runs
  keep: true
  create:
    - {apiVersion: v1, kind: Namespace, metadata: {name: nginx-ingress-controller}}
    - apiVersion: v1
      kind: Service
      metadata: {name: nginx-ingress-controller, namespace: nginx-ingress-controller}
      spec: {type: LoadBalancer, ports: [{port: 443}]}

- name: cert-manager-application
  for: {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: cert-manager}}
  while: *argo-runs
  keep: true
  create:
    - &definition
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: clusterissuers.cert-manager.io}
      spec: &spec
        group: cert-manager.io
        scope: Cluster
        names: {kind: ClusterIssuer, plural: clusterissuers}
        versions:
          - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
    - <<: *definition
      metadata: {name: issuers.cert-manager.io}
      spec: {<<: *spec, scope: Namespaced, names: {kind: Issuer, plural: issuers}}
    - <<: *definition
      metadata: {name: certificates.cert-manager.io}
      spec: {<<: *spec, scope: Namespaced, names: {kind: Certificate, plural: certificates}}

- name: cert-manager-application-issuer
  for: {apiVersion: cert-manager.io/v1, kind: ClusterIssuer}
  while: [{object: {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: cert-manager}}}]
  status: {conditions: [{type: Ready, status: "True"}]}
