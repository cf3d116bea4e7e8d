# `egs modules NAME` lists all that can go under a `with`.
resources:
  # `egs preflight` prints the fingerprint that the vendor issues a licence for.
  # license: {type: license, cluster: hub, with: {file: egs-license.yaml}}
  prometheus:
    type: prometheus
    for_each: ${{ clusters }}
    cluster: ${{ each.key }}
    with:
      @kube-prometheus-stack@
      service_type: NodePort # the hub must reach each worker's
      grafana: {anonymous: true} # the UI links to its dashboard, which anyone who reaches it may view
  # KubeTally, EGS's cost reporting, keeps its data here. The chart generates the password.
  postgres:
    type: postgres
    cluster: hub
    with:
      @postgresql@
  controller:
    type: controller
    cluster: hub
    with:
      @kubeslice-controller-egs@
      postgres: ${{ resources.postgres }}
      prometheus: ${{ resources.prometheus.hub }}
  ui:
    type: ui
    cluster: hub
    with:
      @kubeslice-ui-egs@
      service_type: NodePort # or LoadBalancer; the workers must reach it
      prometheus: ${{ resources.prometheus.hub }}
  project: {type: project, cluster: hub, needs: [controller], with: {name: @project@}}
