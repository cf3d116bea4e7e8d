description: Kubeflow Arena's operators, less those that the cluster has already, and on request its client.

inputs:
  installer: {type: path, default: null, description: "The unpacked arena-installer, whose version is installed"}
  operators: {type: bool, default: true, description: "With false no cluster is needed, as with --only-binary"}
  chart: {type: string, default: null, description: By default the installer's arena-artifacts}
  repo: {type: string, default: null, description: The Helm repository}
  version: {type: string, default: null, description: For a chart from a repository}
  namespace: {type: name, default: arena-system}
  values_files: {type: values_files, default: null}
  values: {type: map, default: {}}
  keep_crds: {type: bool, default: true, description: "They outlast a destroy, and so do all jobs"}
  binary_on_masters: {type: bool, default: false, description: A privileged Job puts the client on each control-plane node}
  client: {type: bool, default: false, description: Installs the programs and the job charts on this machine}
  bin_dir: {type: string, default: /usr/local/bin}
  charts_dir: {type: string, default: ~/charts}
  rbg: {type: bool, default: true, description: "Includes arena-rbg, which older installers lack"}
  host_network: {type: bool, default: false, description: In the job charts}
  rdma: {type: bool, default: false, description: In the job charts}
  load_balancer: {type: bool, default: false, description: "In the job charts, in the place of NodePort"}
  region_id: {type: string, default: null, description: "In the job charts, a registry for every one of Aliyun's"}
  docker_registry: {type: string, default: null, description: "In the job charts, a registry for Hangzhou's and Zhangjiakou's"}
  registry_repo_namespace: {type: string, default: null, description: "In the job charts, the path before an image's name"}

vars:
  # Each component has the key of its chart values. Kubeflow's training operator can replace the first three.
  components:
    tf: {accounts: [tf-job-operator, training-operator], kubedl: true, crds: [tfjobs.kubeflow.org]}
    pytorch: {accounts: [pytorch-operator, training-operator], kubedl: true, crds: [pytorchjobs.kubeflow.org]}
    mpi: {accounts: [mpi-operator, training-operator], kubedl: true, crds: [mpijobs.kubeflow.org]}
    et: {accounts: [et-operator], kubedl: true, crds: ["*.kai.alibabacloud.com"]}
    cron: {accounts: [cron-operator], kubedl: true, crds: [crons.apps.kubedl.io]}
    tfdashboard: {accounts: [tf-job-dashboard], kubedl: false, crds: []}
    elastic-job-supervisor: {accounts: [elastic-job-supervisor], kubedl: false, crds: []}
  installer: >-
    ${{ inputs.installer | required("`installer` is missing; give the folder of the unpacked arena-installer")
    if inputs.client or (inputs.operators and not inputs.chart) else null }}
  programs:
    arena: arena
    arena-kubectl: kubectl
    arena-helm: helm
    arena-uninstall: arena-uninstall
    arena-gen-kubeconfig.sh: arena-gen-kubeconfig.sh
    arena-rbg: ${{ "kubectl-rbg" if inputs.rbg else null }}
  region: ${{ inputs.region_id or "" }}
  path: ${{ inputs.registry_repo_namespace or "" }}
  # These edits to the values are in the order in which Arena's install.sh makes them.
  edits:
    - when: ${{ vars.region and vars.path }}
      edit: {pattern: 'registry\..*aliyuncs.com/.*/', replacement: "${{ vars.region }}/${{ vars.path }}/"}
    - when: ${{ vars.region and not vars.path }}
      edit: {pattern: 'registry\..*aliyuncs.com', replacement: "${{ vars.region }}"}
    - when: ${{ inputs.host_network }}
      edit: {ending: /values.yaml, lines: useHostNetwork, pattern: "false", replacement: "true"}
    - when: ${{ inputs.docker_registry }}
      edit:
        ending: .yaml
        pattern: 'registry\.cn-(zhangjiakou|hangzhou)\.aliyuncs\.com'
        replacement: ${{ inputs.docker_registry }}
    - when: ${{ vars.path }}
      edit: {ending: .yaml, pattern: tensorflow-samples, replacement: "${{ vars.path }}"}
    - when: ${{ inputs.load_balancer }}
      edit: {ending: .yaml, pattern: NodePort, replacement: LoadBalancer}
    - when: ${{ inputs.rdma }}
      edit: {ending: .yaml, lines: enableRDMA, pattern: "false", replacement: "true"}

resources:
  accounts:
    type: lookup
    when: ${{ inputs.operators }}
    api_version: v1
    kind: ServiceAccount
    selector: helm.sh/chart!=arena-artifacts
  own-accounts:
    type: lookup
    when: ${{ inputs.operators }}
    api_version: v1
    kind: ServiceAccount
    selector: helm.sh/chart=arena-artifacts
  skipped:
    type: notice
    for_each: ${{ vars.components }}
    when: >-
      ${{ inputs.operators and (inputs.values[each.key].enabled | default(true) == false
      or not resources.own-accounts.items | pluck("metadata") | where(name=each.value.accounts))
      and resources.accounts.items | pluck("metadata") | map(1
      if item.name in each.value.accounts or (each.value.kubedl and "kubedl" in item.namespace ~ "/" ~ item.name)
      else []) | flatten }}
    note: >-
      Arena's ${{ each.key }} and its CRDs are left out, since the cluster has the account
      ${{ (resources.accounts.items | pluck("metadata") | map(item.namespace ~ "/" ~ item.name
      if item.name in each.value.accounts or (each.value.kubedl and "kubedl" in item.namespace ~ "/" ~ item.name)
      else []) | flatten)[0] }}
  # Anyone may create a ServiceAccount, so finding one must not remove an operator that is running.
  doubled:
    type: notice
    for_each: ${{ vars.components }}
    when: >-
      ${{ inputs.operators and not resources.skipped[each.key].applies | default(false)
      and resources.accounts.items | pluck("metadata") | where(name=each.value.accounts) }}
    warning: Arena's ${{ each.key }} runs, and the cluster now has another's account for the same work
    help: "to leave it to that one, write `${{ each.key }}: {enabled: false}` under `values`"
  tfjobs:
    type: lookup
    when: ${{ inputs.operators }}
    api_version: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    name: tfjobs.kubeflow.org
    optional: true
  old-tfjobs:
    type: notice
    when: >-
      ${{ inputs.operators and not resources.skipped.tf.applies | default(false)
      and resources.tfjobs.object.spec.versions | default([]) | where(name="v1alpha2", storage=true) }}
    error: the CRD tfjobs.kubeflow.org stores v1alpha2, and cannot be upgraded
    help: save the TFJobs that you need, and delete that CRD, which deletes them all
  masters:
    type: lookup
    when: ${{ inputs.operators and inputs.binary_on_masters }}
    api_version: v1
    kind: Node
  release:
    type: chart
    when: ${{ inputs.operators }}
    needs: [old-tfjobs]
    chart: ${{ inputs.chart or vars.installer ~ "/arena-artifacts" }}
    repo: ${{ inputs.repo }}
    version: ${{ inputs.version }}
    namespace: ${{ inputs.namespace }}
    release: arena-artifacts
    keep_crds: ${{ inputs.keep_crds }}
    values_files: ${{ inputs.values_files }}
    values: >-
      ${{ inputs.values | merge({"binary": {"enabled": true, "masterCount": resources.masters.items
      | pluck("metadata.labels") | map(1 if "node-role.kubernetes.io/master" in item
      or "node-role.kubernetes.io/control-plane" in item else []) | flatten | length}}
      if inputs.binary_on_masters else null) }}
    helm_flags: >-
      ${{ resources.skipped | map("--set=" ~ item.key ~ ".enabled=false" if item.value.applies | default(false) else [])
      | flatten }}
    # The CRDs are all in the parent chart, so switching an operator off does not leave out its CRDs.
    skip_crds: >-
      ${{ resources.skipped | map(vars.components[item.key].crds if item.value.applies | default(false) else [])
      | flatten }}

  program:
    type: file
    for_each: ${{ vars.programs | compact }}
    when: ${{ inputs.client }}
    path: ${{ inputs.bin_dir }}/${{ each.key }}
    source: ${{ vars.installer }}/bin/${{ each.value }}
    mode: "0755"
  job-charts:
    type: file
    when: ${{ inputs.client }}
    path: ${{ inputs.charts_dir }}
    source: ${{ vars.installer }}/charts
    edits: ${{ vars.edits | map(item.edit if item.when else []) | flatten }}
  artifacts-chart:
    type: file
    when: ${{ inputs.client }}
    needs: [job-charts]
    path: ${{ inputs.charts_dir }}/arena-artifacts
    source: ${{ vars.installer }}/arena-artifacts

outputs:
  namespace: ${{ resources.release.namespace | default(null) }}
  skipped: ${{ resources.skipped | map(item.key if item.value.applies | default(false) else []) | flatten }}
