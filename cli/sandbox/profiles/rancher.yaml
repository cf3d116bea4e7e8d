# This profile imitates a cluster that Rancher manages, with every namespace in a project. docs/reference/platforms.md
# describes the format.

rules:
  - for: {apiVersion: v1, kind: Namespace}
    manager: rancher
    finalizer: controller.cattle.io/namespace-auth
    merge:
      metadata:
        labels: {field.cattle.io/projectId: p-sandbox}
        annotations: {field.cattle.io/projectId: "c-sandbox:p-sandbox", lifecycle.cattle.io/create.namespace-auth: "true"}
    create:
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: rb-sandbox, labels: {authz.cluster.cattle.io/rtb-owner-updated: p-sandbox_prtb-owner}}
        roleRef: {kind: ClusterRole, name: admin}
        subjects: [{kind: User, name: u-sandbox}]
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: default-sandbox, labels: {resourcequota.management.cattle.io/default-resource-quota: "true"}}
        spec: {hard: {pods: "1000"}}
      - apiVersion: v1
        kind: Secret
        metadata: {name: project-secret, annotations: {secret.user.cattle.io/secret: "true"}}
  - for: {apiVersion: apps/v1, kind: Deployment}
    manager: rancher
    merge: {metadata: {annotations: {field.cattle.io/publicEndpoints: "[]"}}}
