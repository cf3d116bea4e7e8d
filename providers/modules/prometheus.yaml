description: Prometheus and Grafana, with the scrape job and the dashboard for GPUs that EGS reads.

inputs:
  chart: {type: string, default: kube-prometheus-stack, description: "A name in `repo`, a path, or oci://…"}
  repo: {type: string, default: null, description: The Helm repository; for a bare chart name it is the project's}
  version: {type: string, default: null, description: "By default the newest, which egs.lock then pins"}
  username: {type: string, default: null, description: For the Helm repository}
  password: {type: string, default: null, secret: true, description: For the Helm repository}
  namespace: {type: name, default: egs-monitoring, description: EGS's charts name this one}
  release: {type: name, default: prometheus}
  service_type:
    one_of: [ClusterIP, NodePort, LoadBalancer]
    default: ClusterIP
    description: Of Prometheus and Grafana. A hub on another cluster cannot reach a ClusterIP
  retention: {type: string, default: null, description: "Such as 30d"}
  storage:
    default: null
    description: A volume for the metrics. Without one, they end with the pod
    fields:
      size: string
      class: {type: string, default: null}
  gpu_namespace: {type: name, default: egs-gpu-operator, description: Where the GPU Operator runs}
  gpu_scrape_interval: {type: string, default: 1s}
  scrape_configs: {type: list, each: map, default: [], description: More jobs}
  grafana:
    default: {}
    fields:
      enabled: {type: bool, default: true}
      anonymous: {type: bool, default: false, description: Anyone who reaches it may view its dashboards}
      admin_password: {type: string, default: null, secret: true, description: By default the chart generates one}
      download_dashboard:
        type: bool
        default: null
        description: Gets NVIDIA's from grafana.com. By default unless the chart is local, since EGS's copy has it
  values_files: {type: values_files, default: null, description: These yield to the generated values}
  values: {type: map, default: {}, description: These win over the generated values}
  on_failure: {type: string, default: null, description: "With `rollback`, a failed change is undone"}
  helm_flags: {default: null}
  ignore: {type: list, default: null, description: Fields and objects that are left to others}
  readiness: {type: list, default: null, description: Changes when some of its objects count as ready}

vars:
  is_bare: ${{ "/" not in inputs.chart and ".tgz" not in inputs.chart }}
  repo: ${{ inputs.repo or ("https://prometheus-community.github.io/helm-charts" if vars.is_bare else null) }}
  downloads_dashboard: ${{ inputs.grafana.download_dashboard | default(vars.repo != null or "://" in inputs.chart) }}
  gpu_job:
    job_name: gpu-metrics
    scrape_interval: ${{ inputs.gpu_scrape_interval }}
    kubernetes_sd_configs: [{role: endpoints, namespaces: {names: ["${{ inputs.gpu_namespace }}"]}}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_endpoints_name], action: keep, regex: nvidia-dcgm-exporter}
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: kubernetes_node}
  generated:
    # The chart would cut a name that it derives from the release's, so the Service's name could not be known.
    fullnameOverride: prometheus-kube-prometheus
    alertmanager: {alertmanagerSpec: &on-egs-nodes {tolerations: [{key: kubeslice.io/egs, operator: Exists, effect: NoSchedule}]}}
    prometheusOperator: {<<: *on-egs-nodes, admissionWebhooks: {patch: *on-egs-nodes}}
    prometheus:
      service: {type: "${{ inputs.service_type }}"}
      prometheusSpec:
        <<: *on-egs-nodes
        retention: ${{ inputs.retention }}
        additionalScrapeConfigs: ${{ [vars.gpu_job] + inputs.scrape_configs }}
        # Otherwise it would see only the monitors that are labelled with this release's name.
        serviceMonitorSelectorNilUsesHelmValues: false
        podMonitorSelectorNilUsesHelmValues: false
        storageSpec: >-
          ${{ inputs.storage and {"volumeClaimTemplate": {"spec": {"storageClassName": inputs.storage.class,
          "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": inputs.storage.size}}}}} }}
    grafana:
      enabled: ${{ inputs.grafana.enabled }}
      fullnameOverride: ${{ inputs.release }}-grafana
      service: {type: "${{ inputs.service_type }}"}
      # Empty text replaces the password that the chart publishes with a random one.
      adminPassword: ${{ inputs.grafana.admin_password | default("") }}
      grafana.ini: '${{ {"auth.anonymous": {"enabled": true, "org_role": "Viewer"}} if inputs.grafana.anonymous else null }}'
  dashboard:
    grafana:
      dashboards: {default: {custom-dashboard: {gnetId: 12239, revision: 2, datasource: Prometheus}}}
      dashboardProviders:
        dashboardproviders.yaml:
          apiVersion: 1
          providers: [{name: default, orgId: 1, type: file, options: {path: /var/lib/grafana/dashboards/default}}]
  values: ${{ vars.generated | compact | merge(vars.dashboard if vars.downloads_dashboard else null, inputs.values) }}
  service: ${{ vars.values.fullnameOverride }}-prometheus

resources:
  release:
    type: chart
    chart: ${{ inputs.chart }}
    repo: ${{ vars.repo }}
    version: ${{ inputs.version }}
    username: ${{ inputs.username }}
    password: ${{ inputs.password }}
    namespace: ${{ inputs.namespace }}
    release: ${{ inputs.release }}
    runtime_secrets: ["${{ vars.values.fullnameOverride }}-admission"]
    on_failure: ${{ inputs.on_failure }}
    helm_flags: ${{ inputs.helm_flags }}
    ignore: ${{ inputs.ignore }}
    readiness: ${{ inputs.readiness }}
    values_files: ${{ inputs.values_files }}
    values: ${{ vars.values }}
  server:
    type: service_url
    needs: [release]
    with: {namespace: "${{ inputs.namespace }}", name: "${{ vars.service }}", load_balancer_port: 9090}
  grafana:
    type: service_url
    when: ${{ vars.values.grafana.enabled }}
    needs: [release]
    # The path is the ID of NVIDIA's dashboard for the DCGM exporter.
    with: {namespace: "${{ inputs.namespace }}", name: "${{ vars.values.grafana.fullnameOverride }}", path: /d/Oxed_c6Wz}

outputs:
  namespace: ${{ resources.release.namespace }}
  url: ${{ resources.server.url }}
  internal_url: http://${{ vars.service }}.${{ resources.release.namespace }}.svc.cluster.local:9090
  grafana_url: ${{ resources.grafana.url if vars.values.grafana.enabled else null }}
