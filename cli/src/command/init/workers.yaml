
  # A worker needs Prometheus and these two. Delete one that its cluster has already, and the lines that read it.
  gpu-operator:
    type: gpu_operator
    for_each: &workers ${{ clusters | labelled(role="worker") }}
    cluster: ${{ each.key }}
    with:
      @gpu-operator@
      platform: @platform@
      driver: @driver@
  envoy-gateway:
    type: chart
    for_each: *workers
    cluster: ${{ each.key }}
    namespace: envoy-gateway-system
    release: eg
    @gateway-helm@
    values: {config: {envoyGateway: {provider: {kubernetes: {deploy: {type: GatewayNamespace}}}}}}

  registration:
    type: registration
    for_each: *workers
    cluster: hub
    with:
      name: ${{ each.key }}
      project: ${{ resources.project }}
      telemetry: {enabled: true, telemetryProvider: prometheus, endpoint: "${{ resources.prometheus[each.key].url }}"}
  worker:
    type: worker
    for_each: *workers
    cluster: ${{ each.key }}
    # rollout: {batch: 2} # changes two at a time, and stops at a failure
    with:
      @kubeslice-worker-egs@
      registration: ${{ resources.registration[each.key] }}
      ui: ${{ resources.ui }}
      gpu_operator: ${{ resources.gpu-operator[each.key] }}
      prometheus: ${{ resources.prometheus[each.key] }}

outputs:
  ui: ${{ resources.ui.url }}
