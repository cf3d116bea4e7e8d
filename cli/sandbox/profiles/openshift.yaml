# This profile imitates OpenShift. docs/reference/platforms.md describes the format.

objects:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: clusterserviceversions.operators.coreos.com}
    spec:
      group: operators.coreos.com
      scope: Namespaced
      names: {kind: ClusterServiceVersion, plural: clusterserviceversions}
      versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]

rules:
  - for: {apiVersion: v1, kind: Namespace}
    manager: openshift-controller-manager
    merge:
      metadata:
        annotations:
          openshift.io/sa.scc.mcs: "s0:c26,c5"
          openshift.io/sa.scc.supplemental-groups: 1000660000/10000
          openshift.io/sa.scc.uid-range: 1000660000/10000
    create:
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: "system:image-pullers"}
        roleRef: {kind: ClusterRole, name: "system:image-puller"}
        subjects: [{kind: Group, name: "system:serviceaccounts:${name}"}]
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: "system:image-builders"}
        roleRef: {kind: ClusterRole, name: "system:image-builder"}
        subjects: [{kind: ServiceAccount, name: builder}]
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: "system:deployers"}
        roleRef: {kind: ClusterRole, name: "system:deployer"}
        subjects: [{kind: ServiceAccount, name: deployer}]
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}}
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: openshift-service-ca.crt}}
      # The Operator Lifecycle Manager copies each cluster-wide operator's description into every namespace.
      - apiVersion: operators.coreos.com/v1alpha1
        kind: ClusterServiceVersion
        metadata: {name: example-operator.v1.0.0, labels: {olm.copiedFrom: openshift-operators}}

  # Each ServiceAccount gets a pull secret for the internal registry.
  - for: {apiVersion: v1, kind: ServiceAccount}
    manager: openshift.io/image-registry-pull-secrets_service-account-controller
    append: {field: [imagePullSecrets], items: [{name: "${name}-dockercfg-x7k2p"}]}
    create:
      - apiVersion: v1
        kind: Secret
        metadata:
          name: ${name}-dockercfg-x7k2p
          annotations: {openshift.io/internal-registry-auth-token.service-account: "${name}"}
          ownerReferences: [{apiVersion: v1, kind: ServiceAccount, name: "${name}", uid: "${uid}"}]
        type: kubernetes.io/dockercfg
        stringData: {.dockercfg: "{}"}
