description: Envoy Gateway with the Gateway API CRDs, a class, and a Gateway whose address it waits for.

inputs:
  chart: {type: string, default: "oci://docker.io/envoyproxy/gateway-helm", description: "A name in `repo`, a path, or oci://…"}
  repo: {type: string, default: null, description: The Helm repository}
  version: {type: string, default: null, description: "By default the newest, which egs.lock then pins"}
  username: {type: string, default: null, description: For the Helm repository}
  password: {type: string, default: null, secret: true, description: For the Helm repository}
  release: {type: name, default: eg}
  controller_namespace: {type: name, default: envoy-gateway-system}
  gateway_api_crds:
    one_of: [chart, existing]
    default: chart
    description: With `existing`, the chart's copy of them is left out
  class: {type: name, default: eg}
  replicas: {type: integer, default: 2, description: Of the proxy}
  proxy_image: {type: string, default: null, description: By default the one that is built into the controller}
  name: {type: name, default: "${{ module.key }}", description: Of the Gateway}
  namespace: {type: name, default: envoy-gateway}
  listeners:
    type: map
    default: {http: {port: 80}}
    description: By name
    each:
      fields:
        port: integer
        protocol: {one_of: [HTTP, HTTPS, TCP, TLS, UDP], default: HTTP}
        hostname: {type: string, default: null}
        tls: {type: map, default: null, description: As in the Gateway API}
  route_namespaces: {type: list, each: name, default: [], description: Whose routes are admitted; by default its own}
  route_selector: {type: map, each: string, default: {}, description: The labels of those whose routes are admitted}
  annotations: {type: map, each: string, default: {}, description: For the load balancer}
  values: {type: map, default: {}}

vars:
  selector:
    matchLabels: ${{ inputs.route_selector }}
    matchExpressions: >-
      ${{ [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": inputs.route_namespaces}]
      if inputs.route_namespaces else null }}
  routes:
    namespaces:
      from: ${{ "Selector" if vars.selector | compact else "Same" }}
      selector: ${{ vars.selector }}
  spec:
    gatewayClassName: ${{ inputs.class }}
    # Envoy Gateway copies these annotations to the Service, but not those in the Gateway's metadata.
    infrastructure: {annotations: "${{ inputs.annotations }}"}
    listeners: '${{ inputs.listeners | map({"name": item.key, "allowedRoutes": vars.routes} | merge(item.value) | compact) }}'

resources:
  release:
    type: chart
    chart: ${{ inputs.chart }}
    repo: ${{ inputs.repo }}
    version: ${{ inputs.version }}
    username: ${{ inputs.username }}
    password: ${{ inputs.password }}
    namespace: ${{ inputs.controller_namespace }}
    release: ${{ inputs.release }}
    skip_crds: >-
      ${{ ["*.gateway.networking.k8s.io", "*.gateway.networking.x-k8s.io"] if inputs.gateway_api_crds == "existing"
      else null }}
    runtime_secrets: [envoy, envoy-gateway, envoy-rate-limit, envoy-oidc-hmac]
    values: ${{ inputs.values }}
  # The class and the Gateway need the running controller, which removes the finalizer and frees the load balancer.
  class:
    type: manifest
    needs: [release]
    objects:
      - apiVersion: gateway.envoyproxy.io/v1alpha1
        kind: EnvoyProxy
        metadata: {name: "${{ inputs.class }}", namespace: "${{ inputs.controller_namespace }}"}
        spec:
          provider:
            type: Kubernetes
            kubernetes:
              envoyDeployment: >-
                ${{ {"replicas": inputs.replicas, "container": {"image": inputs.proxy_image} if inputs.proxy_image else null}
                | compact }}
      - apiVersion: gateway.networking.k8s.io/v1
        kind: GatewayClass
        metadata: {name: "${{ inputs.class }}"}
        spec:
          controllerName: gateway.envoyproxy.io/gatewayclass-controller
          parametersRef:
            group: gateway.envoyproxy.io
            kind: EnvoyProxy
            name: ${{ inputs.class }}
            namespace: ${{ inputs.controller_namespace }}
  object:
    type: manifest
    needs: [class]
    namespace: ${{ inputs.namespace }}
    objects:
      - apiVersion: gateway.networking.k8s.io/v1
        kind: Gateway
        metadata: {name: "${{ inputs.name }}"}
        spec: ${{ vars.spec | compact }}
  programmed:
    type: lookup
    needs: [object]
    api_version: gateway.networking.k8s.io/v1
    kind: Gateway
    namespace: ${{ inputs.namespace }}
    name: ${{ inputs.name }}
    until: >-
      ${{ self.address and self.object.status.conditions
      | where(type="Programmed", status="True", observedGeneration=self.object.metadata.generation) }}

outputs:
  address: ${{ resources.programmed.address }}
  name: ${{ inputs.name }}
  namespace: ${{ inputs.namespace }}
  controller_namespace: ${{ inputs.controller_namespace }}
