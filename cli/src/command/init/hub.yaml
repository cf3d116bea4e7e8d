# `egs modules NAME` lists all that can go under a `with`.
resources:
  # `egs preflight` prints the fingerprint that the vendor issues a licence for.
  # license: {type: license, cluster: hub, with: {file: egs-license.yaml}}
  controller:
    type: controller
    cluster: hub
    with:
      @kubeslice-controller-egs@
  ui:
    type: ui
    cluster: hub
    with:
      @kubeslice-ui-egs@
      service_type: NodePort # or LoadBalancer; the workers must reach it
  project: {type: project, cluster: hub, needs: [controller], with: {name: @project@}}
