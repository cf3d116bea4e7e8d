description: A part of `nvcf`. It registers one compute cluster, and installs its operator.

inputs:
  settings: {type: map, description: "The inputs of `nvcf`, completed"}
  control: {type: map, description: The control plane's outputs}
  name: name
  region: string
  values: map

vars:
  release: ${{ inputs.settings.releases.nvca-operator }}
  images: ${{ inputs.settings.images }}
  clusters: /v1/accounts/${{ inputs.settings.account }}/clusters
  agent_versions: {"0.8.0": {nvca: 3.2.7, collector: 0.157.9}}
  agent: ${{ vars.agent_versions[inputs.settings.version] }}
  generated:
    clusterName: ${{ inputs.name }}
    ncaID: ${{ inputs.settings.account }}
    ngcConfig: {clusterSource: self-managed}
    generateImagePullSecret: false
    imagePullSecrets: [{name: nvcr-pull-secret}]
    image: {repository: "${{ vars.images }}/nvca-operator", tag: "${{ vars.agent.nvca }}", pullPolicy: IfNotPresent}
    nvcaImage: {repositoryOverride: "${{ vars.images }}/nvca", pullPolicy: IfNotPresent}
    webhookConfig: {imageConfig: {pullPolicy: IfNotPresent}}
    selfManaged:
      identitySource: psat
      nvcaVersion: ${{ vars.agent.nvca }}
      region: ${{ inputs.region }}
      icmsServiceURL: ${{ inputs.control.url }}
      icmsServiceHostHeaderOverride: sis.${{ inputs.control.domain }}
      revalServiceURL: ${{ inputs.control.url }}
      revalServiceHostHeaderOverride: reval.${{ inputs.control.domain }}
      natsURL: nats://${{ inputs.control.nats_host }}:4222
      natsHostOverride: nats.${{ inputs.control.domain }}
      featureGateValues:
        [DynamicGPUDiscovery, InfraResourceOverhead, EnforceHelmFunctionResourceLimits,
         EnforceContainerFunctionResourceLimits, EnforceHelmTaskResourceLimits, EnforceContainerTaskResourceLimits]
      otelCollector: {enabled: false, imageTag: "${{ vars.agent.collector }}"}
      imageCredHelper: {imageRepository: "${{ vars.images }}/nvcf-image-credential-helper"}
      sharedStorage: {imageRepository: "${{ vars.images }}/samba"}
  pull_secrets: ${{ merge(vars.generated, vars.release.values, inputs.values).imagePullSecrets or [] }}

resources:
  # The issuer and keys must be this cluster's. Wrong ones would register, and fail only when the agent logs in.
  issuer: {type: lookup, path: /.well-known/openid-configuration}
  keys: {type: lookup, path: /openid/v1/jwks}
  # The registration belongs to the control plane's cluster, so that it can be deleted when this cluster is gone.
  registration:
    type: http
    cluster: ${{ inputs.settings.control_cluster }}
    needs: ["${{ inputs.control.registry }}"]
    name: >-
      nvcf/${{ inputs.settings.account }}/${{ (inputs.name if inputs.name | length <= 32 else null)
      | required("a name under `compute` has at most 32 characters") }}
    stand_in: nvcf
    url: ${{ inputs.settings.api_url or inputs.control.url }}
    headers: {Host: "sis.${{ inputs.control.domain }}"}
    token: {path: /v1/admin/keys, headers: {Host: "api-keys.${{ inputs.control.domain }}"}, body: {}, field: value}
    create:
      path: ${{ vars.clusters }}
      body:
        <<: &identity
          oidcIssuer: ${{ resources.issuer.object.issuer }}
          jwks: ${{ resources.keys.object | to_json }}
        clusterName: ${{ inputs.name }}
        clusterGroupName: ${{ inputs.name }}
        ncaId: ${{ inputs.settings.account }}
        region: ${{ inputs.region }}
        cloudProvider: ON-PREM
        nvcaVersion: 0.0.0
        capabilities: [DynamicGPUDiscovery]
    read: {path: "${{ vars.clusters }}", where: {clusterName: "${{ inputs.name }}"}}
    update: {path: "/v1/nvca/clusters/{clusterId}/jwks", body: *identity}
    delete: {path: "${{ vars.clusters }}/{clusterId}"}
    pick: [clusterId, clusterGroupId]
  pull-secret:
    type: pull_secret
    when: ${{ vars.release.enabled }}
    name: nvcr-pull-secret
    namespaces: [nvca-operator]
    registry: ${{ inputs.settings.registry }}
    username: ${{ inputs.settings.username }}
    password: ${{ inputs.settings.api_key }}
  nvca-operator:
    type: chart
    when: ${{ vars.release.enabled }}
    needs: [pull-secret, "${{ inputs.control.services }}"]
    timeout: ${{ inputs.settings.release_timeout }}
    chart: ${{ vars.release.chart }}
    version: ${{ vars.release.version }}
    username: ${{ null if inputs.settings.charts else inputs.settings.username }}
    password: ${{ null if inputs.settings.charts else inputs.settings.api_key }}
    namespace: nvca-operator
    helm_flags: ${{ vars.release.flags }}
    values: >-
      ${{ vars.generated | merge({"clusterID": resources.registration.body.clusterId,
      "clusterGroupID": resources.registration.body.clusterGroupId}, vars.release.values, inputs.values) }}
  agent:
    type: lookup
    when: ${{ vars.release.enabled }}
    needs: [nvca-operator]
    api_version: nvcf.nvidia.io/v1
    kind: NVCFBackend
    namespace: nvca-operator
    name: ${{ inputs.name }}
    until: ${{ self.object.status.agentStatus == "healthy" }}
  # The operator copies its pull secrets to the agent's namespace.
  copied-pull-secret:
    type: lookup
    when: ${{ vars.release.enabled and "nvcr-pull-secret" in vars.pull_secrets | pluck("name") }}
    needs: [agent]
    api_version: v1
    kind: Secret
    namespace: nvca-system
    name: nvcr-pull-secret

outputs:
  id: ${{ resources.registration.body.clusterId }}
  group_id: ${{ resources.registration.body.clusterGroupId }}
