description: An EGS project and its administrator, on the controller's cluster.

inputs:
  name: {type: name, default: "${{ module.key }}"}
  username: {type: string, default: admin, description: The user with read and write access}
  namespace: {type: string, default: kubeslice-controller, description: The controller's}
  spec: {type: map, default: {}, description: Merged over the generated spec}
  existing: {type: bool, default: false, description: "It is someone else's, and only its token is read"}

vars:
  given: '${{ merge({"serviceAccount": {"readWrite": [inputs.username]}}, inputs.spec) }}'
  # The controller drops `false` and empty lists whenever it updates the object, so writing those would be drift.
  users: '${{ vars.given.serviceAccount | default({}) | map({item.key: item.value or null}) | merge }}'
  rest: '${{ vars.given | merge({"serviceAccount": null}) | map({item.key: item.value or null}) | merge }}'

resources:
  object:
    type: manifest
    when: ${{ not inputs.existing }}
    operated_namespaces: ["kubeslice-${{ inputs.name }}"]
    # The controller keeps a project that has slices, and a slice that has requests, exports or application namespaces.
    remove_first:
      - {api_version: gpr.kubeslice.io/v1alpha1, kind: GPUProvisioningRequest}
      - {api_version: controller.kubeslice.io/v1alpha1, kind: ServiceExportConfig}
      - api_version: controller.kubeslice.io/v1alpha1
        kind: SliceConfig
        patch: {spec: {namespaceIsolationProfile: {applicationNamespaces: null}}}
    objects:
      - apiVersion: controller.kubeslice.io/v1alpha1
        kind: Project
        metadata: {name: "${{ inputs.name }}", namespace: "${{ inputs.namespace }}"}
        spec: '${{ merge(vars.rest, {"serviceAccount": vars.users}) | compact }}'
  # The controller creates this Secret and its namespace, and puts the user's name in lower case.
  login:
    type: lookup
    needs: [object]
    api_version: v1
    kind: Secret
    namespace: kubeslice-${{ inputs.name }}
    name: kubeslice-rbac-rw-${{ inputs.username | lower }}

outputs:
  name: ${{ inputs.name }}
  namespace: kubeslice-${{ inputs.name }}
  objects: ${{ [] if inputs.existing else resources.object.objects }}
  token: ${{ resources.login.data.token }}
