description: The EGS web UI and API gateway, which run on the hub.

inputs:
  chart: {type: string, default: kubeslice-ui-egs, description: "A name in `repo`, a path, or oci://…"}
  repo: {type: string, default: null, description: The Helm repository; for a bare chart name it is the vendor's}
  version: {type: string, default: null, description: Required for a chart from a repository}
  username: {type: string, default: null, description: For the Helm repository}
  password: {type: string, default: null, secret: true, description: For the Helm repository}
  namespace: {type: string, default: kubeslice-controller}
  release: {type: string, default: egs-ui}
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
  service_type:
    one_of: [ClusterIP, NodePort, LoadBalancer]
    default: null
    description: Workers on other clusters cannot reach a ClusterIP, which is the vendor's default
  prometheus: {type: map, default: null, description: "The outputs of the hub's `prometheus`, or {internal_url: URL}"}
  existing: {type: bool, default: false, description: "It is someone else's, and only its URL is read"}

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
    kubeslice:
      uiproxy: {service: {type: "${{ inputs.service_type }}"}}
      prometheus: {url: "${{ inputs.prometheus and inputs.prometheus.internal_url }}"}

resources:
  release:
    type: chart
    when: ${{ not inputs.existing }}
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
  proxy:
    type: service_url
    # Without this, a release that fails would leave the apply waiting out the timeout for its Service.
    needs: [release]
    with: {namespace: "${{ inputs.namespace }}", name: kubeslice-ui-proxy, scheme: https, prefer_external_ip: false}

outputs:
  namespace: ${{ inputs.namespace if inputs.existing else resources.release.namespace }}
  release: ${{ inputs.release if inputs.existing else resources.release.release }}
  url: ${{ resources.proxy.url }}
