# These rules simulate Envoy Gateway's controller.

- name: gateway-class
  for:
    apiVersion: gateway.networking.k8s.io/v1
    kind: GatewayClass
    spec: &ours {controllerName: gateway.envoyproxy.io/gatewayclass-controller}
  while:
    - &controller-runs
      available: true
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: envoy-gateway}}
  finalizer: gateway-exists-finalizer.gateway.networking.k8s.io
  status:
    conditions:
      - &accepted
        type: Accepted
        status: "True"
        reason: Accepted
        message: ""
        observedGeneration: ${object.metadata.generation}
        lastTransitionTime: "1970-01-01T00:00:00Z"

- name: gateway
  for: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway}
  while:
    - *controller-runs
    - object:
        apiVersion: gateway.networking.k8s.io/v1
        kind: GatewayClass
        metadata: {name: "${object.spec.gatewayClassName}"}
        spec: *ours
  status:
    addresses: [{type: Hostname, value: "${object.metadata.name}.${cluster.label}.invalid"}]
    conditions: [*accepted, {<<: *accepted, type: Programmed, reason: Programmed}]

- name: http-route
  for: {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute}
  while: &has-a-gateway
    - *controller-runs
    - object: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway}
  status: &attached
    parents:
      $each: object.spec.parentRefs
      parentRef: ${item}
      controllerName: gateway.envoyproxy.io/gatewayclass-controller
      conditions: [*accepted, {<<: *accepted, type: ResolvedRefs, reason: ResolvedRefs}]

- name: grpc-route
  for: {apiVersion: gateway.networking.k8s.io/v1, kind: GRPCRoute}
  while: *has-a-gateway
  status: *attached
