# These rules simulate the KubeSlice controller's webhooks and the worker chart's hooks. The operators are in src/stand_in/kubeslice/.
# docs/reference/sandbox.md describes the format.

# No pod can serve a webhook, so policies make the same refusals.
- name: kubeslice-webhooks
  for:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: kubeslice-controller-manager}
  create:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: kubeslice-projects}
      spec:
        matchConstraints:
          resourceRules:
            - apiGroups: [controller.kubeslice.io]
              apiVersions: ["*"]
              resources: [projects]
              operations: [CREATE, UPDATE]
        variables:
          - name: users
            expression: >-
              object.?spec.serviceAccount.readWrite.orValue([]) + object.?spec.serviceAccount.readOnly.orValue([])
        validations:
          - expression: request.operation != 'CREATE' || request.namespace == '${object.metadata.namespace}'
            message: a Project must be in the controller's namespace
          - expression: size(object.metadata.name) <= 30 && !object.metadata.name.contains('.')
            message: a Project's name has at most 30 characters and no dot
          - expression: variables.users.all(user, user.matches('^[[:alnum:]][[:alnum:].-]{0,62}[[:alnum:]]$'))
            message: a user's name has 2 to 64 letters, digits, hyphens or dots
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: kubeslice-clusters}
      spec:
        matchConstraints:
          resourceRules:
            - apiGroups: [controller.kubeslice.io]
              apiVersions: ["*"]
              resources: [clusters]
              operations: [CREATE, UPDATE]
        variables:
          - {name: latitude, expression: "object.?spec.clusterProperty.geoLocation.latitude.orValue('')"}
          - {name: longitude, expression: "object.?spec.clusterProperty.geoLocation.longitude.orValue('')"}
        validations:
          - expression: >-
              request.operation != 'CREATE' ||
              namespaceObject.metadata.?labels['kubeslice-controller-resource-name'].orValue('') ==
              'Project-' + request.namespace
            message: a Cluster must be in a project's namespace
          - expression: object.?spec.nodeIPs.orValue([]).all(address, isIP(address))
            message: nodeIPs must be IP addresses
          - expression: >-
              variables.latitude == '' && variables.longitude == '' ||
              [variables.latitude, variables.longitude].all(text, text.matches('^[+-]?[0-9]*[.]?[0-9]+$')) &&
              double(variables.latitude) >= -90.0 && double(variables.latitude) <= 90.0 &&
              double(variables.longitude) >= -180.0 && double(variables.longitude) <= 180.0
            message: latitude and longitude must both be in range, or both be absent
    # A policy cannot list SliceConfigs, so the stand-in for the controller names them in this annotation.
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: kubeslice-deletions}
      spec:
        matchConstraints:
          resourceRules:
            - apiGroups: [controller.kubeslice.io]
              apiVersions: ["*"]
              resources: [projects, clusters]
              operations: [DELETE]
        variables:
          - {name: slices, expression: "oldObject.metadata.?annotations['sandbox.invalid/slices'].orValue('')"}
        validations:
          - expression: variables.slices == ''
            messageExpression: "'it cannot be deleted while it has a slice: ' + string(variables.slices)"
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: kubeslice-projects}
      spec: {policyName: kubeslice-projects, validationActions: [Deny]}
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: kubeslice-clusters}
      spec: {policyName: kubeslice-clusters, validationActions: [Deny]}
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: kubeslice-deletions}
      spec: {policyName: kubeslice-deletions, validationActions: [Deny]}

- name: worker-hook-namespaces
  for:
    apiVersion: batch/v1
    kind: Job
    metadata: {name: "*-ensure-namespaces"}
  keep: true
  create:
    - {apiVersion: v1, kind: Namespace, metadata: {name: spire}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: kubeslice-nsm-webhook-system}}
