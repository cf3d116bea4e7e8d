
  # A worker needs these three. Delete one that its cluster has already.
  gpu-operator:
    type: chart
    for_each: &workers ${{ clusters | labelled(role="worker") }}
    cluster: ${{ each.key }}
    namespace: egs-gpu-operator
    @gpu-operator@
    wait: false
  envoy-gateway:
    type: chart
    for_each: *workers
    cluster: ${{ each.key }}
    namespace: envoy-gateway-system
    release: eg
    @gateway-helm@
    values: {config: {envoyGateway: {provider: {kubernetes: {deploy: {type: GatewayNamespace}}}}}}
  prometheus:
    type: chart
    for_each: *workers
    cluster: ${{ each.key }}
    namespace: egs-monitoring
    @kube-prometheus-stack@
    values:
      prometheus:
        service: {type: NodePort} # the hub must reach it
        prometheusSpec:
          additionalScrapeConfigs:
            - job_name: gpu-metrics
              kubernetes_sd_configs: [{role: endpoints, namespaces: {names: [egs-gpu-operator]}}]
              relabel_configs:
                - {source_labels: [__meta_kubernetes_endpoints_name], action: keep, regex: nvidia-dcgm-exporter}
                - {source_labels: [__meta_kubernetes_pod_node_name], target_label: kubernetes_node}
  metrics:
    type: service_url
    for_each: *workers
    cluster: ${{ each.key }}
    with: {namespace: egs-monitoring, name: prometheus-kube-prometheus-prometheus, load_balancer_port: 9090}

  registration:
    type: registration
    for_each: *workers
    cluster: hub
    with:
      name: ${{ each.key }}
      project: ${{ resources.project }}
      telemetry: {enabled: true, telemetryProvider: prometheus, endpoint: "${{ resources.metrics[each.key].url }}"}
  worker:
    type: worker
    for_each: *workers
    cluster: ${{ each.key }}
    # rollout: {batch: 2} # changes two at a time, and stops at a failure
    with:
      @kubeslice-worker-egs@
      registration: ${{ resources.registration[each.key] }}
      ui: ${{ resources.ui }}
      prometheus_url: ${{ resources.metrics[each.key].url }}

outputs:
  ui: ${{ resources.ui.url }}
