description: A worker's Cluster object in a project, on the controller's cluster, and the credentials issued for it.

inputs:
  name: {type: name, default: "${{ module.key }}"}
  project: {type: map, description: "A project's outputs, or {name: NAME} for one that is made elsewhere"}
  telemetry: {type: map, default: {}, description: "enabled, endpoint, telemetryProvider"}
  geo_location: {type: map, default: {}, description: "cloudProvider, cloudRegion"}
  spec: {type: map, default: {}, description: Merged over the generated spec}

vars:
  namespace: kubeslice-${{ inputs.project.name }}
  given: >-
    ${{ merge({"clusterProperty": {"telemetry": inputs.telemetry, "geoLocation": inputs.geo_location}}, inputs.spec) }}
  # The operators drop blanks and `false` whenever they update the object, so writing those would be drift.
  property: ${{ vars.given.clusterProperty }}
  telemetry: '${{ vars.property.telemetry | default({}) | map({item.key: item.value or null}) | merge | compact }}'
  location: '${{ vars.property.geoLocation | default({}) | map({item.key: item.value or null}) | merge | compact }}'
  monitoring: '${{ vars.property.monitoring | default({}) | map({item.key: item.value or null}) | merge }}'
  rest: >-
    ${{ vars.given | merge({"clusterProperty": {"telemetry": null, "geoLocation": null, "monitoring": null}})
    | map({item.key: item.value or null}) | merge | merge({"clusterProperty": {"monitoring": vars.monitoring}}) | compact }}

resources:
  object:
    type: manifest
    needs: ${{ inputs.project }}
    remote_finalizers: [worker.kubeslice.io/cluster-deregister-finalizer]
    # If the worker does not answer, the controller removes that finalizer a little after ten minutes.
    default_timeout: 15m
    objects:
      - apiVersion: controller.kubeslice.io/v1alpha1
        kind: Cluster
        metadata: {name: "${{ inputs.name }}", namespace: "${{ vars.namespace }}"}
        spec: '${{ merge(vars.rest, {"clusterProperty": {"telemetry": vars.telemetry, "geoLocation": vars.location}}) }}'
  credentials:
    type: lookup
    needs: [object]
    api_version: v1
    kind: Secret
    namespace: ${{ vars.namespace }}
    name: kubeslice-rbac-worker-${{ inputs.name }}

outputs:
  name: ${{ inputs.name }}
  project: ${{ inputs.project }}
  objects: ${{ resources.object.objects }}
  credentials:
    namespace: ${{ resources.credentials.data.namespace }}
    endpoint: ${{ resources.credentials.data.controllerEndpoint }}
    ca: ${{ resources.credentials.data["ca.crt"] }}
    token: ${{ resources.credentials.data.token }}
