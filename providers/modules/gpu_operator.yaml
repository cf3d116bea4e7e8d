description: NVIDIA's GPU Operator, with its driver, MIG layouts, time slicing and the metrics that EGS reads.

inputs:
  chart: {type: string, default: gpu-operator, description: "A name in `repo`, a path, or oci://…"}
  repo: {type: string, default: null, description: The Helm repository; for a bare chart name it is NVIDIA's}
  version: {type: string, default: null, description: "By default the newest, which egs.lock then pins"}
  username: {type: string, default: null, description: For the Helm repository}
  password: {type: string, default: null, secret: true, description: For the Helm repository}
  namespace: {type: name, default: egs-gpu-operator, description: EGS's charts name this one}
  release: {type: name, default: gpu-operator}
  platform: {one_of: [generic, gke, aks], default: generic}
  driver:
    default: {}
    fields:
      enabled: {type: bool, default: null, description: "Off if the nodes bring their own, as by default on gke and aks"}
      version: {type: string, default: null, description: "By default the chart's, so a new chart changes it"}
      kernel_module_type: {one_of: [auto, open, proprietary], default: null}
      precompiled: {type: bool, default: null, description: "`version` is then a branch, such as 580"}
      rdma: {type: bool, default: null}
      use_crd: {type: bool, default: null, description: An NVIDIADriver manages it}
  upgrade_policy:
    default: {}
    description: How a new driver reaches the nodes. The defaults are the chart's
    fields:
      auto_upgrade: {type: bool, default: null}
      max_parallel_upgrades: {type: integer, default: null, description: 0 is no limit}
      max_unavailable: {type: string, default: null, description: "A number of nodes, or a percentage"}
      wait_for_completion:
        default: {}
        fields:
          pod_selector: {type: string, default: null, description: A node waits until these pods have ended}
          timeout_seconds: &seconds {type: integer, default: null, description: 0 is no limit}
      gpu_pod_deletion:
        default: {}
        fields:
          force: &force {type: bool, default: null, description: Evicts pods that have no controller}
          delete_empty_dir: &empty-dir {type: bool, default: null, description: Evicts pods that have an emptyDir}
          timeout_seconds: *seconds
      drain:
        default: {}
        fields:
          enable: {type: bool, default: null, description: Drains a node whose GPU pods could not be evicted}
          pod_selector: {type: string, default: null}
          force: *force
          delete_empty_dir: *empty-dir
          timeout_seconds: *seconds
  toolkit:
    default: {}
    fields:
      enabled: {type: bool, default: null, description: "By default on, except with the driver of aks"}
      install_dir: {type: string, default: null}
      containerd_config: {type: string, default: null, description: Its path on the nodes}
      containerd_socket: {type: string, default: null, description: Its path on the nodes}
      cdi: {type: bool, default: null, description: "By default the chart's, and on with the driver of gke"}
  mig:
    default: {}
    fields:
      strategy: {one_of: [single, mixed], default: single}
      manager: {type: bool, default: null, description: By default on if there are `nodes` or `profiles`}
      reboot: {type: bool, default: null, description: The manager may reboot a node. By default only on gke}
      profiles: {type: map, each: list, default: {}, description: "By name, in the place of NVIDIA's `mig-configs`"}
      nodes:
        type: map
        default: {}
        description: By the name of a node, or any name for a group
        each:
          fields:
            profile: {type: string, description: "The label nvidia.com/mig.config, such as all-1g.10gb"}
            selector: {type: map, each: string, default: null, description: The labels of the group's nodes}
  time_slicing:
    default: null
    fields:
      replicas: {type: integer, description: How many pods share a GPU}
      resources: {type: list, each: string, default: [nvidia.com/gpu]}
      rename: {type: bool, default: false, description: Pods then ask for nvidia.com/gpu.shared}
      one_per_container: {type: bool, default: false, description: A request for several shares fails}
  metrics:
    default: {}
    fields:
      dcgm: {type: bool, default: true, description: "The Service nvidia-dcgm, which EGS's GPU agent dials"}
      exporter: {type: bool, default: true}
      service_monitor: {type: bool, default: false, description: The `prometheus` module needs none}
  nfd: {type: bool, default: true, description: Off if Node Feature Discovery runs there already}
  tolerations: {type: list, each: map, default: [], description: For more taints of the GPU nodes}
  values_files: {type: values_files, default: null, description: These yield to the generated values}
  values: {type: map, default: {}, description: These win over the generated values}
  on_failure: {type: string, default: null, description: "With `rollback`, a failed change is undone"}
  helm_flags: {default: null}
  ignore: {type: list, default: null, description: Fields and objects that are left to others}
  readiness: {type: list, default: null, description: Changes when some of its objects count as ready}

vars:
  is_bare: ${{ "/" not in inputs.chart and ".tgz" not in inputs.chart }}
  is_gke: ${{ inputs.platform == "gke" }}
  has_driver: ${{ inputs.driver.enabled | default(inputs.platform == "generic") }}
  gke_driver_dir: ${{ "/home/kubernetes/bin/nvidia" if vars.is_gke and not vars.has_driver else null }}
  uses_aks_driver: ${{ inputs.platform == "aks" and not vars.has_driver }}
  cdi: ${{ inputs.toolkit.cdi | default(true if vars.gke_driver_dir else null) }}
  toolkit_env:
    CONTAINERD_CONFIG: ${{ inputs.toolkit.containerd_config }}
    CONTAINERD_SOCKET: ${{ inputs.toolkit.containerd_socket }}
    RUNTIME_CONFIG_SOURCE: ${{ "file" if vars.is_gke else null }}
  policy: ${{ inputs.upgrade_policy }}
  has_mig_manager: ${{ inputs.mig.manager | default(true if inputs.mig.nodes or inputs.mig.profiles else false) }}
  # The operator gives this profile to each node that has none.
  no_mig: {all-disabled: [{devices: all, mig-enabled: false}]}
  mig_config:
    create: true
    name: ${{ inputs.release }}-mig-profiles
    data: {config.yaml: '${{ {"version": "v1", "mig-configs": vars.no_mig | merge(inputs.mig.profiles)} | to_yaml }}'}
  slicing: ${{ inputs.time_slicing }}
  # The device plugin does not notice new data, so the ConfigMap's name spells out every setting.
  slicing_config: >-
    ${{ vars.slicing and {"create": true, "default": "any",
    "name": (["time-slicing", vars.slicing.replicas] + vars.slicing.resources | map(item | replace("nvidia.com/", ""))
      + (["renamed"] if vars.slicing.rename else []) + (["single"] if vars.slicing.one_per_container else [])) | join("-"),
    "data": {"any": {"version": "v1", "sharing": {"timeSlicing": {
      "renameByDefault": vars.slicing.rename, "failRequestsGreaterThanOne": vars.slicing.one_per_container,
      "resources": vars.slicing.resources | map({"name": item, "replicas": (vars.slicing.replicas
        if vars.slicing.replicas > 1 else null) | required("`time_slicing.replicas` must be 2 or more")})}}} | to_yaml}} }}
  egs_taint: [{key: kubeslice.io/egs, operator: Exists, effect: NoSchedule}]
  gpu_taints: '${{ [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}] + vars.egs_taint + inputs.tolerations }}'
  control_plane_taints:
    - {key: node-role.kubernetes.io/master, operator: Equal, value: "", effect: NoSchedule}
    - {key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}
  # This sets each value whose default differs between NVIDIA's chart and EGS's copy of it.
  generated:
    nfd: {enabled: "${{ inputs.nfd }}"}
    node-feature-discovery: {worker: {tolerations: "${{ vars.control_plane_taints + vars.gpu_taints }}"}}
    operator:
      tolerations: ${{ vars.control_plane_taints + vars.egs_taint }}
      runtimeClass: ${{ "nvidia-container-runtime" if vars.uses_aks_driver else null }}
    daemonsets: {tolerations: "${{ vars.gpu_taints }}"}
    validator: {plugin: {env: [{name: WITH_WORKLOAD, value: "false"}]}}
    hostPaths: {driverInstallDir: "${{ vars.gke_driver_dir }}"}
    cdi: {enabled: "${{ vars.cdi }}", default: "${{ vars.gke_driver_dir and vars.cdi }}"}
    driver:
      enabled: ${{ vars.has_driver }}
      version: ${{ inputs.driver.version }}
      kernelModuleType: ${{ inputs.driver.kernel_module_type }}
      usePrecompiled: ${{ inputs.driver.precompiled }}
      rdma: {enabled: "${{ inputs.driver.rdma }}"}
      nvidiaDriverCRD: {enabled: "${{ inputs.driver.use_crd }}"}
      upgradePolicy:
        autoUpgrade: ${{ vars.policy.auto_upgrade }}
        maxParallelUpgrades: ${{ vars.policy.max_parallel_upgrades }}
        maxUnavailable: ${{ vars.policy.max_unavailable }}
        waitForCompletion:
          podSelector: ${{ vars.policy.wait_for_completion.pod_selector }}
          timeoutSeconds: ${{ vars.policy.wait_for_completion.timeout_seconds }}
        gpuPodDeletion:
          force: ${{ vars.policy.gpu_pod_deletion.force }}
          deleteEmptyDir: ${{ vars.policy.gpu_pod_deletion.delete_empty_dir }}
          timeoutSeconds: ${{ vars.policy.gpu_pod_deletion.timeout_seconds }}
        drain:
          enable: ${{ vars.policy.drain.enable }}
          podSelector: ${{ vars.policy.drain.pod_selector }}
          force: ${{ vars.policy.drain.force }}
          deleteEmptyDir: ${{ vars.policy.drain.delete_empty_dir }}
          timeoutSeconds: ${{ vars.policy.drain.timeout_seconds }}
    toolkit:
      enabled: ${{ inputs.toolkit.enabled | default(not vars.uses_aks_driver) }}
      installDir: ${{ inputs.toolkit.install_dir or vars.gke_driver_dir }}
      env: '${{ vars.toolkit_env | compact | map({"name": item.key, "value": item.value}) or null }}'
    mig: {strategy: "${{ inputs.mig.strategy }}"}
    migManager:
      enabled: ${{ vars.has_mig_manager }}
      env: '${{ [{"name": "WITH_REBOOT", "value": "true"}] if inputs.mig.reboot | default(vars.is_gke) else null }}'
      config: ${{ vars.mig_config if inputs.mig.profiles else null }}
    devicePlugin: {config: "${{ vars.slicing_config }}"}
    dcgm: {enabled: "${{ inputs.metrics.dcgm }}"}
    dcgmExporter:
      enabled: ${{ inputs.metrics.exporter }}
      serviceMonitor: {enabled: "${{ inputs.metrics.service_monitor }}"}
  values: ${{ vars.generated | compact | merge(inputs.values) }}
  unknown_profiles: >-
    ${{ inputs.mig.nodes | values | reject(profile=vars.no_mig | merge(inputs.mig.profiles) | keys) | pluck("profile")
    if inputs.mig.profiles else [] }}

resources:
  unused-driver-version:
    type: notice
    when: ${{ inputs.driver.version != null and not vars.values.driver.enabled }}
    warning: "`driver.version` does nothing, because the operator does not install the driver"
    help: "remove it, or write `enabled: true` beside it"
  no-mig-manager:
    type: notice
    when: ${{ inputs.mig.nodes | length > 0 and not vars.values.migManager.enabled }}
    error: only the MIG manager applies `mig.nodes`, and it is off
    help: "remove `manager: false`"
  unknown-profile:
    type: notice
    when: ${{ vars.unknown_profiles | length > 0 }}
    error: '`mig.profiles` replaces NVIDIA''s profiles, and lacks ${{ vars.unknown_profiles | join(", ") }}'
    help: define it there
  namespace:
    type: namespace
    name: ${{ inputs.namespace }}
    labels: {pod-security.kubernetes.io/enforce: privileged}
  # GKE admits pods of these classes only if a quota covers them. Google's limit of 100 would fit about ten nodes.
  quota:
    type: manifest
    when: ${{ vars.is_gke }}
    namespace: ${{ inputs.namespace }}
    objects:
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: gpu-operator-quota}
        spec:
          hard: {pods: 100k}
          scopeSelector:
            matchExpressions:
              - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
  release:
    type: chart
    needs: [namespace, quota]
    # The startup probe of one node's driver allows 21 minutes.
    default_timeout: 30m
    chart: ${{ inputs.chart }}
    repo: ${{ inputs.repo or ("https://helm.ngc.nvidia.com/nvidia" if vars.is_bare else null) }}
    version: ${{ inputs.version }}
    username: ${{ inputs.username }}
    password: ${{ inputs.password }}
    namespace: ${{ inputs.namespace }}
    release: ${{ inputs.release }}
    on_failure: ${{ inputs.on_failure }}
    helm_flags: ${{ inputs.helm_flags }}
    ignore: ${{ inputs.ignore }}
    readiness: ${{ inputs.readiness }}
    values_files: ${{ inputs.values_files }}
    values: ${{ vars.values }}
  mig:
    type: patch
    for_each: ${{ inputs.mig.nodes }}
    needs: [release]
    default_timeout: 30m
    api_version: v1
    kind: Node
    name: ${{ null if each.value.selector else each.key }}
    selector: ${{ each.value.selector or null }}
    fields: {metadata: {labels: {nvidia.com/mig.config: "${{ each.value.profile }}"}}}

outputs:
  namespace: ${{ resources.release.namespace }}
  release: ${{ resources.release.release }}
  dcgm: ${{ "nvidia-dcgm." ~ resources.release.namespace ~ ".svc.cluster.local:5555" if vars.values.dcgm.enabled else null }}
