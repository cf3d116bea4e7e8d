# This profile imitates Azure Kubernetes Service. docs/reference/platforms.md describes the format.

rules:
  # The Admissions Enforcer keeps each webhook away from AKS's own namespaces.
  - for: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration}
    manager: admissionsenforcer
    append: &exclusions
      each: /webhooks
      field: [namespaceSelector, matchExpressions]
      items:
        - {key: control-plane, operator: NotIn, values: ["true"]}
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
  - for: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}
    manager: admissionsenforcer
    append: *exclusions
