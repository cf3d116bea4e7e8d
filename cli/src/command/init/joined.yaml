# `egs modules NAME` lists all that can go under a `with`.
resources:
  # These two are someone else's. On the hub, this stack owns only its registrations.
  ui: {type: ui, cluster: hub, with: {existing: true}}
  project: {type: project, cluster: hub, with: {name: @project@, existing: true}}
