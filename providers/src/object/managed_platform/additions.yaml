# This file lists what managed Kubernetes platforms add to a cluster's objects and namespaces.
# docs/reference/platforms.md has the same facts in words.
#
# Labels, annotations, finalizers, defaults from admission and objects with an owner reference need no entry here, since
# egs leaves those alone anyway. A `*` at the end of a name matches any characters.

# These items are appended to lists that server-side apply treats as one value.
#   kinds, field  The objects, and the list within them. `*` is each item of a list that is keyed by `name`.
#   items         The items that only the platform adds.
#   companions    The items that a chart might add too. They count only beside one of `items`, or if `manager` has written
#                 to the object.
list_items:
  - platform: AKS
    manager: admissionsenforcer
    kinds: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]
    field: [webhooks, "*", namespaceSelector, matchExpressions]
    items:
      - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    companions:
      - {key: control-plane, operator: NotIn, values: ["true"]}
      - {key: control-plane, operator: DoesNotExist}
  - platform: OpenShift
    manager: openshift.io/image-registry-pull-secrets_service-account-controller
    kinds: [ServiceAccount]
    field: [imagePullSecrets]
    items:
      # `$name` is the object's own name.
      - {name: $name-dockercfg-*}

# These objects are created in a namespace by the platform, and may be deleted with it.
#   kind, name, label, annotation  The object must match each one that is given. A label or annotation needs only exist.
#   beside                         The object counts only if its namespace also has a RoleBinding of this name.
namespace_objects:
  - {platform: Kubernetes, kind: ServiceAccount, name: default}
  - {platform: Kubernetes, kind: ConfigMap, name: kube-root-ca.crt}
  - {platform: Istio, kind: ConfigMap, name: istio-ca-root-cert}

  - {platform: OpenShift, kind: ConfigMap, name: openshift-service-ca.crt}
  - {platform: OpenShift, kind: ServiceAccount, name: builder, beside: "system:image-builders"}
  - {platform: OpenShift, kind: ServiceAccount, name: deployer, beside: "system:deployers"}
  - {platform: OpenShift, kind: RoleBinding, name: "system:image-pullers"}
  - {platform: OpenShift, kind: RoleBinding, name: "system:image-builders"}
  - {platform: OpenShift, kind: RoleBinding, name: "system:deployers"}
  - {platform: OpenShift, kind: Secret, annotation: openshift.io/internal-registry-auth-token.service-account}
  - {platform: OpenShift, kind: ClusterServiceVersion, label: olm.copiedFrom}

  - {platform: GKE, kind: ResourceQuota, name: gke-resource-quotas}

  # The AWS Load Balancer Controller creates these for a Service or an Ingress, and deletes them some time after it.
  - {platform: EKS, kind: TargetGroupBinding, name: k8s-*, label: service.k8s.aws/stack-name}
  - {platform: EKS, kind: TargetGroupBinding, name: k8s-*, label: ingress.k8s.aws/stack-name}

  # Rancher copies a project's members, limits and Secrets into each of its namespaces.
  - {platform: Rancher, kind: RoleBinding, label: authz.cluster.cattle.io/rtb-owner-updated}
  - {platform: Rancher, kind: RoleBinding, label: authz.cluster.cattle.io/rtb-owner}
  - {platform: Rancher, kind: ResourceQuota, label: resourcequota.management.cattle.io/default-resource-quota}
  - {platform: Rancher, kind: LimitRange, label: resourcequota.management.cattle.io/default-resource-quota}
  - {platform: Rancher, kind: Secret, annotation: secret.user.cattle.io/secret}
