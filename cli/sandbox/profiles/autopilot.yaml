# This file holds what GKE Autopilot does in addition to gke.yaml. Admission policies replace its GKE Warden.

api_server_flags:
  - --feature-gates=MutatingAdmissionPolicy=true
  - --runtime-config=admissionregistration.k8s.io/v1beta1=true

objects:
  - apiVersion: admissionregistration.k8s.io/v1beta1
    kind: MutatingAdmissionPolicy
    metadata: {name: autopilot-defaults}
    spec:
      reinvocationPolicy: Never
      matchConstraints:
        resourceRules:
          - apiGroups: [apps]
            apiVersions: [v1]
            operations: [CREATE, UPDATE]
            resources: [deployments, statefulsets, daemonsets]
      mutations:
        - patchType: ApplyConfiguration
          applyConfiguration:
            expression: >-
              Object{metadata: Object.metadata{annotations: {"autopilot.gke.io/warden-version": "sandbox"}}}
        - patchType: JSONPatch
          jsonPatch:
            expression: >-
              !has(object.spec.template.spec.tolerations)
              ? [JSONPatch{op: "add", path: "/spec/template/spec/tolerations",
                value: [{"key": "kubernetes.io/arch", "operator": "Equal", "value": "amd64", "effect": "NoSchedule"}]}]
              : object.spec.template.spec.tolerations.exists(it, has(it.key) && it.key == "kubernetes.io/arch") ? []
              : [JSONPatch{op: "add", path: "/spec/template/spec/tolerations/-",
                value: {"key": "kubernetes.io/arch", "operator": "Equal", "value": "amd64", "effect": "NoSchedule"}}]
  - apiVersion: admissionregistration.k8s.io/v1beta1
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: autopilot-defaults}
    spec: {policyName: autopilot-defaults}

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: managed-namespaces}
    spec:
      matchConstraints:
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
        resourceRules:
          - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: ["*"], scope: Namespaced}
      matchConditions:
        - name: from-a-user
          expression: "!request.userInfo.username.startsWith('system:') && request.userInfo.username != 'egs:sandbox'"
        # A `command` calls its stand-in through a ConfigMap in this namespace.
        - {name: not-for-a-stand-in, expression: "!request.name.startsWith('stand-in-')"}
      validations:
        - expression: "false"
          reason: Forbidden
          message: "GKE Warden authz [denied by managed-namespaces-limitation]: the namespace kube-system is managed"
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: managed-namespaces}
    spec: {policyName: managed-namespaces, validationActions: [Deny]}

refuses: {apiVersion: v1, kind: ConfigMap, metadata: {name: probe, namespace: kube-system}}
