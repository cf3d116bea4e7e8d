# `egs modules NAME` lists all that can go under a `with`.
resources:
  # These two are someone else's. On the hub, this stack owns only its registrations.
  ui: {type: ui, cluster: hub, with: {existing: true}}
  project: {type: project, cluster: hub, with: {name: @project@, existing: true}}
  prometheus:
    type: prometheus
    for_each: ${{ clusters | labelled(role="worker") }}
    cluster: ${{ each.key }}
    with:
      @kube-prometheus-stack@
      service_type: NodePort # the hub must reach it
      grafana: {anonymous: true} # the UI links to its dashboard, which anyone who reaches it may view
