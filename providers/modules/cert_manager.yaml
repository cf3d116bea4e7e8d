description: cert-manager with its CRDs and your issuers, or the one that is there already.

inputs:
  chart: {type: string, default: cert-manager, description: "A name in `repo`, a path, or oci://…"}
  repo: {type: string, default: null, description: The Helm repository; for a bare chart name it is the project's}
  version: {type: string, default: null, description: "By default the newest, which egs.lock then pins"}
  username: {type: string, default: null, description: For the Helm repository}
  password: {type: string, default: null, secret: true, description: For the Helm repository}
  subchart: {type: string, default: null, description: "If `chart` wraps cert-manager, the key of its values"}
  namespace: {type: name, default: cert-manager}
  release: {type: name, default: cert-manager}
  leader_election_namespace: {type: name, default: null, description: By default its own}
  existing:
    one_of: [auto, always, never]
    default: auto
    description: Whether to use someone else's cert-manager. With `always`, it is waited for
  keep_crds: {type: bool, default: true, description: "They outlast the release, and so do all certificates"}
  issuers:
    type: map
    default: {}
    description: By name
    each:
      fields:
        namespace: {type: name, default: null, description: "With one it is an Issuer, and else a ClusterIssuer"}
        spec: map
  values: {type: map, default: {}, description: These win over the generated values}

vars:
  is_bare: ${{ "/" not in inputs.chart and ".tgz" not in inputs.chart }}
  generated:
    crds: {enabled: true, keep: "${{ inputs.keep_crds }}"}
    # The chart's default is kube-system, to which GKE Autopilot lets nobody write.
    global: {leaderElection: {namespace: "${{ inputs.leader_election_namespace or inputs.namespace }}"}}

resources:
  # The lookup finds controllers and not CRDs, because CRDs remain after an uninstall.
  controllers:
    type: lookup
    when: ${{ inputs.existing == "auto" }}
    api_version: apps/v1
    kind: Deployment
    selector: app.kubernetes.io/name=cert-manager
  own-release:
    type: lookup
    when: ${{ inputs.existing == "auto" and resources.controllers.found }}
    api_version: v1
    kind: Secret
    selector:
      owner: helm
      egs/stack: ${{ module.stack }}
      name: ${{ resources.controllers.object.metadata.annotations["meta.helm.sh/release-name"] | default("") }}
  reused:
    type: notice
    when: ${{ inputs.existing == "auto" and resources.controllers.found and not resources.own-release.found }}
    note: >-
      the cert-manager in ${{ resources.controllers.items | pluck("metadata.namespace") | join(", ") }} is used as it is
    on_removal: the cert-manager that was there before stays
  release:
    type: chart
    when: ${{ inputs.existing != "always" and not resources.reused.applies | default(false) }}
    chart: ${{ inputs.chart }}
    repo: ${{ inputs.repo or ("https://charts.jetstack.io" if vars.is_bare else null) }}
    version: ${{ inputs.version }}
    username: ${{ inputs.username }}
    password: ${{ inputs.password }}
    namespace: ${{ inputs.namespace }}
    release: ${{ inputs.release }}
    runtime_secrets: ["${{ inputs.release }}-webhook-ca"]
    values: '${{ ({inputs.subchart: vars.generated} if inputs.subchart else vars.generated) | merge(inputs.values) }}'
  # cert-manager's pods are ready before the API server trusts its webhook.
  webhook:
    type: lookup
    needs: [release]
    admits: {apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: egs-probe}, spec: {selfSigned: {}}}
  issuer:
    type: manifest
    for_each: ${{ inputs.issuers }}
    needs: [webhook]
    namespace: ${{ each.value.namespace }}
    objects:
      - apiVersion: cert-manager.io/v1
        kind: ${{ "Issuer" if each.value.namespace else "ClusterIssuer" }}
        metadata: {name: "${{ each.key }}"}
        spec: ${{ each.value.spec }}

outputs:
  namespace: >-
    ${{ resources.controllers.object.metadata.namespace if resources.reused.applies | default(false)
    else inputs.namespace }}
  issuers: ${{ inputs.issuers | keys | after(resources.issuer) }}
