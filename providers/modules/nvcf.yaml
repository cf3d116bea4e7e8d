description: NVIDIA Cloud Functions, self-managed, with its gateway, its control plane and its compute clusters.

inputs:
  version: {one_of: ["0.8.0"], description: "Of NVIDIA's stack, which gives each chart's"}
  registry: {type: string, default: nvcr.io, description: Of the charts and the images}
  repository: {type: string, description: ORG/TEAM in that registry}
  username: {type: string, default: $oauthtoken}
  api_key: {type: string, secret: true, description: For the registry}
  cassandra_password: {type: string, secret: true, description: Of the services' roles. It is set at the first install}
  cassandra_admin_password: {type: string, default: null, secret: true, description: Of its superuser}
  storage_class: string
  storage_size: {type: string, default: 10Gi}
  compute:
    type: map
    description: By the name to register
    each:
      default: {}
      fields:
        cluster: {type: cluster, default: null, description: By default the one of that name}
        region: {type: string, default: us-west-1}
        values: {type: map, default: {}, description: For its operator}
  gateway:
    default: {}
    description: The one that it installs
    fields:
      chart: {type: string, default: null}
      version: {type: string, default: null}
      annotations: {type: map, each: string, default: {}, description: For the load balancer}
      gateway_api_crds: {one_of: [chart, existing], default: chart}
      values: {type: map, default: {}}
  existing_gateway:
    default: null
    description: One to use in the place of that, with the listeners `http`, `tcp` and `nats`
    fields:
      name: name
      namespace: name
      controller_namespace: {type: name, default: envoy-gateway-system}
  grpc_gateway: &own-gateway
    default: null
    description: An existing one for gRPC alone, with the listener `tcp` on port 10081
    fields: {name: name, namespace: name}
  nats_gateway: {<<: *own-gateway, description: "An existing one for NATS alone, with the listener `nats` on port 4222"}
  route_annotations:
    type: map
    default: {}
    description: By route
    one_of: [nvcfApi, nvctApi, apiKeys, invocation, llmInvocation, vanityGateway, grpc, nats, ess, sis, reval]
    each: {type: map, each: string}
  gateway_is_private: {type: bool, default: false, description: Says that only trusted networks reach it}
  domain: {type: string, default: null, description: Under which its host names are. By default the gateway's address}
  api_url: {type: string, default: null, description: "Where egs reaches the gateway, if not at its address"}
  worker_urls:
    default: {}
    description: Where workers reach these. With several clusters, by default at the gateway
    fields:
      ess: {type: string, default: null, description: The store of their secrets}
      invocation: {type: string, default: null}
  account: {type: string, default: nvcf-default, description: The NCA ID}
  cli_config: {type: string, default: nvcf-cli.yaml, description: Where to write it. Empty text writes none}
  node_selectors: {type: bool, default: false, description: Places pods by the label nvcf.nvidia.com/workload}
  node_labels:
    type: map
    default: {}
    description: The labels of the nodes for each kind of pod, in the place of that one
    one_of: [vault, cassandra, control-plane]
    each: {type: map, each: string}
  tolerations: {type: list, default: null}
  cassandra_preset: {one_of: [nano, micro, small, medium, large, xlarge, 2xlarge], default: xlarge, description: Its resources}
  replicas:
    default: {}
    fields:
      cassandra: {type: integer, default: 3}
      injector: {type: integer, default: 2, description: OpenBao's}
      ratelimiter: {type: integer, default: 1}
      vanity_gateway: {type: integer, default: null}
  tracing:
    default: null
    fields:
      endpoint: {type: string, description: The collector's host}
      port: {type: integer, default: 4317}
      protocol: {type: string, default: http}
  metrics: {type: bool, default: false}
  limits:
    default: {}
    fields:
      maxFunctions: {type: integer, default: 10}
      maxTasks: {type: integer, default: 10}
      maxTelemetries: {type: integer, default: 10}
      maxRegistryCreds: {type: integer, default: 10}
  addons: {type: list, each: {one_of: [ratelimiter, llm, lls, vanity-gateway, state-metrics]}, default: []}
  vanity_hostnames: {type: list, each: string, default: [], description: By default vanity.DOMAIN}
  llm_pki:
    default: null
    description: Has OpenBao issue the LLM request router's certificate
    fields:
      dns_names: {type: list, each: string, description: In the certificate}
      allowed_domains: {type: list, each: string, description: The suffixes for which OpenBao signs}
  llm_router_address: {type: string, default: null, description: "HOST:PORT, where workers on other clusters reach it"}
  charts: {type: path, default: null, description: "A folder that holds each chart under its name, in the place of the registry"}
  releases:
    type: map
    default: {}
    description: What differs for one release
    one_of:
      [nats, cert-manager, cassandra, openbao-server, api-keys, sis, ess-api, api, nvct-api, invocation-service,
       grpc-proxy, notary-service, admin-issuer-proxy, reval, nats-auth-callout-service, ingress, ratelimiter,
       llm-request-router, llm-api-gateway, vanity-gateway, nvcf-pki, state-metrics, nvca-operator]
    each:
      fields:
        enabled: {type: bool, default: null}
        version: {type: string, default: null}
        values: {type: map, default: {}, description: These win over the generated values}
        helm_flags: {type: list, each: string, default: []}
  release_timeout: {type: duration, default: 15m}

vars:
  # A released row never changes, so that a newer egs upgrades nothing.
  versions:
    "0.8.0":
      {nats: 0.7.1, cert-manager: 0.1.0, cassandra: 0.20.1, openbao-server: 0.30.25, api-keys: 1.6.0, sis: 2.0.0,
       ess-api: 1.7.2, api: 1.25.1, nvct-api: 1.4.3, invocation-service: 1.5.6, grpc-proxy: 1.7.1,
       notary-service: 1.4.2, admin-issuer-proxy: 1.4.3, reval: 1.3.8, nats-auth-callout-service: 1.1.3,
       ingress: 1.15.0, ratelimiter: 1.1.0, llm-request-router: 1.7.2, llm-api-gateway: 1.4.1, vanity-gateway: 0.3.0,
       nvcf-pki: 0.1.0, state-metrics: 1.0.2, nvca-operator: 1.21.3}
  odd_chart_names:
    admin-issuer-proxy: helm-admin-token-issuer-proxy
    reval: helm-reval
    ingress: nvcf-gateway-routes
    ratelimiter: helm-nvcf-rate-limiter
    nvcf-pki: helm-nvcf-pki
    nvca-operator: helm-nvca-operator
  optional:
    ratelimiter: ${{ "ratelimiter" in inputs.addons }}
    llm-request-router: ${{ "llm" in inputs.addons }}
    llm-api-gateway: ${{ "llm" in inputs.addons }}
    vanity-gateway: ${{ "vanity-gateway" in inputs.addons }}
    state-metrics: ${{ "state-metrics" in inputs.addons }}
    nvcf-pki: ${{ inputs.llm_pki != null }}
  source: ${{ inputs.charts or "oci://" ~ inputs.registry ~ "/" ~ inputs.repository }}
  releases: >-
    ${{ vars.versions[inputs.version] | map({item.key: {
      "enabled": inputs.releases[item.key].enabled | default(vars.optional[item.key] | default(true)),
      "chart": vars.source ~ "/" ~ vars.odd_chart_names[item.key] | default("helm-nvcf-" ~ item.key),
      "version": null if inputs.charts else inputs.releases[item.key].version | default(item.value),
      "flags": ["--wait-for-jobs"] + inputs.releases[item.key].helm_flags | default([]),
      "values": inputs.releases[item.key].values | default({})}}) | merge }}
  is_multi_cluster: ${{ inputs.compute | map([] if (item.value.cluster or item.key) == cluster.name else 1) | flatten }}
  gateway: >-
    ${{ inputs.existing_gateway
    or {"name": "nvcf-gateway", "namespace": "envoy-gateway", "controller_namespace": "envoy-gateway-system"} }}
  settings: >-
    ${{ inputs | merge({"releases": vars.releases, "place": vars.gateway, "is_multi_cluster": vars.is_multi_cluster,
    "images": inputs.registry ~ "/" ~ inputs.repository, "control_cluster": cluster.name}) }}

resources:
  open-gateway:
    type: notice
    when: ${{ not inputs.gateway_is_private }}
    warning: whoever reaches NVCF's gateway can ask it for an administrator's token
    help: "keep it on a private network, and then write `gateway_is_private: true`"
  no-domain:
    type: notice
    when: ${{ vars.is_multi_cluster and not inputs.domain }}
    warning: workers on other clusters must resolve api.ADDRESS, which a load balancer's own name or IP seldom allows
    help: give it a `domain` whose wildcard record leads to the gateway
  published-password:
    type: notice
    when: ${{ vars.releases.cassandra.enabled and inputs.cassandra_admin_password == null }}
    warning: Cassandra's superuser has the password that its chart publishes
    help: give it a `cassandra_admin_password`
  no-llm-address:
    type: notice
    when: ${{ vars.is_multi_cluster and vars.releases.llm-api-gateway.enabled and not inputs.llm_router_address }}
    error: workers on other clusters cannot reach the LLM request router by its name in the cluster
    help: expose it, and give that address as `llm_router_address`
  unused-pki:
    type: notice
    when: ${{ inputs.llm_pki != null and not vars.releases.llm-request-router.enabled }}
    error: "`llm_pki` is for the LLM request router, which is off"
    help: add `llm` to `addons`
  gateway:
    type: gateway
    when: ${{ not inputs.existing_gateway }}
    with: >-
      ${{ inputs.gateway | merge(vars.gateway, {
      "listeners": {"http": {"port": 80}, "tcp": {"port": 10081, "protocol": "TCP"}, "nats": {"port": 4222, "protocol": "TCP"}},
      "route_namespaces": [vars.gateway.namespace, "api-keys", "ess", "sis", "nvcf"]}) }}
  existing-gateway: &addressed
    type: lookup
    when: ${{ inputs.existing_gateway != null }}
    api_version: gateway.networking.k8s.io/v1
    kind: Gateway
    namespace: ${{ vars.gateway.namespace }}
    name: ${{ vars.gateway.name }}
    until: ${{ self.address }}
  own-gateway:
    <<: *addressed
    when: true
    for_each: '${{ {"grpc": inputs.grpc_gateway, "nats": inputs.nats_gateway} | compact }}'
    namespace: ${{ each.value.namespace }}
    name: ${{ each.value.name }}
  control:
    type: nvcf_control_plane
    with:
      settings: ${{ vars.settings }}
      address: ${{ (resources.gateway or resources.existing-gateway).address }}
      grpc_address: ${{ resources.own-gateway.grpc.address if inputs.grpc_gateway else null }}
      nats_address: ${{ resources.own-gateway.nats.address if inputs.nats_gateway else null }}
  compute:
    type: nvcf_compute
    for_each: ${{ inputs.compute }}
    cluster: ${{ each.value.cluster or each.key }}
    with:
      settings: ${{ vars.settings }}
      name: ${{ each.key }}
      region: ${{ each.value.region }}
      values: ${{ each.value.values }}
      control: ${{ resources.control }}
  cli-config:
    type: file
    when: ${{ inputs.cli_config != "" }}
    path: ${{ inputs.cli_config }}
    content: |
      base_http_url: ${{ resources.control.url | to_json }}
      invoke_url: ${{ resources.control.url | to_json }}
      api_keys_service_url: ${{ resources.control.url | to_json }}
      icms_url: ${{ resources.control.url | to_json }}
      base_grpc_url: ${{ (resources.control.grpc_host ~ ":10081") | to_json }}
      api_host: ${{ ("api." ~ resources.control.domain) | to_json }}
      api_keys_host: ${{ ("api-keys." ~ resources.control.domain) | to_json }}
      invoke_host: ${{ ("invocation." ~ resources.control.domain) | to_json }}
      icms_host: ${{ ("sis." ~ resources.control.domain) | to_json }}
      api_keys_service_id: nvidia-cloud-functions-ncp-service-id-aketm
      api_keys_issuer_service: nvcf-api
      api_keys_owner_id: svc@nvcf-api.local
      client_id: ${{ inputs.account | to_json }}

outputs:
  url: ${{ resources.control.url }}
  domain: ${{ resources.control.domain }}
  clusters: ${{ resources.compute }}
