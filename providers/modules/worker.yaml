description: The EGS worker, joined to its controller through a registration.

inputs:
  chart: {type: string, default: kubeslice-worker-egs, description: "A name in `repo`, a path, or oci://…"}
  repo: {type: string, default: null, description: The Helm repository; for a bare chart name it is the vendor's}
  version: {type: string, default: null, description: Required for a chart from a repository}
  username: {type: string, default: null, description: For the Helm repository}
  password: {type: string, default: null, secret: true, description: For the Helm repository}
  namespace: {type: string, default: kubeslice-system}
  release: {type: string, default: egs-worker}
  image_registry: {type: string, default: null, description: A mirror of the images}
  pull_secret: {type: map, default: null, description: "registry, username, password, and optionally email"}
  values_files: {type: values_files, default: null, description: These yield to the generated values}
  values: {type: map, default: {}, description: These win over the generated values}
  wait: {type: bool, default: true}
  on_failure: {type: string, default: null, description: "With `rollback`, a failed change is undone"}
  helm_flags: {default: null}
  ignore: {type: list, default: null, description: Fields and objects that are left to others}
  readiness: {type: list, default: null, description: Changes when some of its objects count as ready}
  dry_run: {type: string, default: fail, description: "With `warn`, what a dry run refuses is tried anyway"}
  restart_on_change: {type: bool, default: true, description: A changed Secret restarts the pods that read it}
  early_hooks: {type: bool, default: true, description: "A first install's hooks do not wait for the hub"}
  registration: {type: map, description: A registration's outputs}
  ui: {type: map, default: null, description: "The UI's outputs, or {url: URL}, for the agent"}
  endpoint: {type: string, default: "${{ cluster.endpoint }}", description: This API server as the hub reaches it}
  gpu_operator: {type: map, default: null, description: "The outputs of its cluster's `gpu_operator`, for the GPU agent"}
  prometheus: {type: map, default: null, description: "The outputs of its cluster's `prometheus`, which then scrapes it"}
  prometheus_url: {type: string, default: null, description: It wins over `prometheus`}
  grafana_url: {type: string, default: null, description: "The dashboard's URL, with its path. It wins over `prometheus`"}
  hook_namespaces: {type: list, default: [], description: "More that the values have a hook make, to remove with it"}
  label_gateway_nodes: {type: bool, default: true, description: Labels two nodes if none is a gateway}

vars:
  vendor_repo: https://kubeslice.aveshalabs.io/repository/kubeslice-egs-helm-ent-prod/
  repo: ${{ inputs.repo or (null if "/" in inputs.chart or ".tgz" in inputs.chart else vars.vendor_repo) }}
  generated:
    global:
      imageRegistry: ${{ inputs.image_registry }}
      imagePullSecrets: >-
        ${{ {"create": true, "registry": inputs.pull_secret.registry, "email": inputs.pull_secret.email | default(""),
        "username": inputs.pull_secret.username, "password": inputs.pull_secret.password}
        if inputs.pull_secret else null }}
    cluster: {name: "${{ inputs.registration.name }}", endpoint: "${{ inputs.endpoint }}"}
    # The chart copies these values into a Secret's `data` without encoding them.
    controllerSecret:
      namespace: ${{ inputs.registration.credentials.namespace | b64encode }}
      endpoint: ${{ inputs.registration.credentials.endpoint | b64encode }}
      ca.crt: ${{ inputs.registration.credentials.ca | b64encode }}
      token: ${{ inputs.registration.credentials.token | b64encode }}
    egsAgent:
      agentSecret:
        endpoint: ${{ inputs.ui.url if inputs.ui else null }}
        key: ${{ inputs.registration.project.token if inputs.ui and "token" in inputs.registration.project else null }}
    egs:
      prometheusEndpoint: ${{ inputs.prometheus_url or inputs.prometheus and inputs.prometheus.url }}
      grafanaDashboardBaseUrl: ${{ inputs.grafana_url or inputs.prometheus and inputs.prometheus.grafana_url }}
    monitoring:
      podMonitor: '${{ inputs.prometheus and {"enabled": true, "namespace": inputs.prometheus.namespace} }}'
    # This list replaces the chart's, so it repeats the interval.
    egsGpuAgent:
      env: >-
        ${{ inputs.gpu_operator and [{"name": "REMOTE_HE_INFO", "value": inputs.gpu_operator.dcgm
        | required("the worker's GPU agent dials DCGM, and `gpu_operator` has `metrics.dcgm` off")},
        {"name": "HEALTH_CHECK_INTERVAL", "value": "15m"}] }}

resources:
  gateway-nodes:
    type: patch
    skip: ${{ not inputs.label_gateway_nodes }}
    api_version: v1
    kind: Node
    limit: 2
    unless: kubeslice.io/node-type=gateway
    fields: {metadata: {labels: {kubeslice.io/node-type: gateway}}}
  # With registry credentials, the chart puts Secrets in these namespaces before its own hook creates them. egs creates
  # them without credentials too, or else removing the credentials would delete them while the worker runs.
  namespace:
    type: namespace
    for_each: [spire, kubeslice-nsm-webhook-system]
    name: ${{ each.key }}
  hook-namespace:
    type: namespace
    for_each: ${{ inputs.hook_namespaces }}
    name: ${{ each.key }}
  release:
    type: chart
    needs: [gateway-nodes, namespace, hook-namespace]
    # The operator uses this kind, though the chart renders none.
    uses_kinds: [gateway.envoyproxy.io/v1alpha1/EnvoyProxy]
    early_hooks: ${{ inputs.early_hooks }}
    # Only a running worker removes its finalizer from its Cluster object.
    remove_after: ${{ inputs.registration.objects }}
    chart: ${{ inputs.chart }}
    repo: ${{ vars.repo }}
    version: >-
      ${{ inputs.version | required("a chart from a repository needs `version`") if vars.repo else inputs.version }}
    username: ${{ inputs.username }}
    password: ${{ inputs.password }}
    namespace: ${{ inputs.namespace }}
    release: ${{ inputs.release }}
    wait: ${{ inputs.wait }}
    on_failure: ${{ inputs.on_failure }}
    helm_flags: ${{ inputs.helm_flags }}
    ignore: ${{ inputs.ignore }}
    readiness: ${{ inputs.readiness }}
    dry_run: ${{ inputs.dry_run }}
    restart_on_change: ${{ inputs.restart_on_change }}
    values_files: ${{ inputs.values_files }}
    values: ${{ vars.generated | compact | merge(inputs.values) }}

outputs:
  name: ${{ inputs.registration.name }}
  namespace: ${{ resources.release.namespace }}
  release: ${{ resources.release.release }}
