description: The URL of a Service, by its load balancer, its node port or its cluster IP.

inputs:
  namespace: string
  name: {type: string, default: "${{ module.key }}"}
  scheme: {type: string, default: http}
  path: {type: string, default: ""}
  load_balancer_port: {type: integer, default: null, description: Without it a load balancer's URL has no port}
  prefer_external_ip:
    type: bool
    default: true
    description: A load balancer's IP before its host name, and a node's external IP before its internal one
  fallback: {type: string, default: null, description: The URL if the Service is absent; without it egs waits}
  service_type: {type: string, default: null, description: A Service of another type gives the fallback too}

vars:
  optional: ${{ inputs.fallback != null }}
  types: ${{ [inputs.service_type] if inputs.service_type else ["LoadBalancer", "NodePort", "ClusterIP"] }}
  port: ${{ ":" ~ inputs.load_balancer_port if inputs.load_balancer_port else "" }}

resources:
  service:
    type: lookup
    api_version: v1
    kind: Service
    namespace: ${{ inputs.namespace }}
    name: ${{ inputs.name }}
    optional: ${{ vars.optional }}
    until: ${{ self.address or vars.optional and (not self.found or self.object.spec.type not in vars.types) }}
  first-node:
    type: lookup
    path: /api/v1/nodes?limit=1

outputs:
  # The URL is the fallback, or else comes from one branch each for a load balancer, a node port and a cluster IP.
  url: >-
    ${{ inputs.fallback
    if vars.optional and resources.service.object.spec.type | default("") not in vars.types
    else inputs.scheme ~ "://" ~ (
      (
        inputs.prefer_external_ip and resources.service.object.status.loadBalancer.ingress[0].ip | default(null)
        or resources.service.address
      ) ~ vars.port
      if resources.service.object.spec.type == "LoadBalancer"
      else ((
        (resources.first-node.object.items[0].status.addresses | where(type="ExternalIP")
        if inputs.prefer_external_ip else [])
        + resources.first-node.object.items[0].status.addresses | where(type="InternalIP")
      ) | pluck("address") | excluding(":"))[0] ~ ":" ~ resources.service.object.spec.ports[0].nodePort
      if resources.service.object.spec.type == "NodePort"
      else resources.service.address ~ ":" ~ resources.service.object.spec.ports[0].port
    ) ~ inputs.path }}
