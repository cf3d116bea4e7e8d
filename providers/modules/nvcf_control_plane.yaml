description: A part of `nvcf`. It installs the releases of the control plane.

inputs:
  settings: {type: map, description: "The inputs of `nvcf`, completed"}
  address: {type: string, description: The gateway's}
  grpc_address: {type: string, default: null, description: "That of the gateway for gRPC, if it is another"}
  nats_address: {type: string, default: null, description: "That of the gateway for NATS, if it is another"}

vars:
  it: ${{ inputs.settings }}
  hosts: >-
    ${{ [inputs.address, inputs.grpc_address or inputs.address, inputs.nats_address or inputs.address]
    | map("[" ~ item ~ "]" if ":" in item else item) }}
  host: ${{ vars.hosts[0] }}
  grpc_host: ${{ vars.hosts[1] }}
  nats_host: ${{ vars.hosts[2] }}
  domain: ${{ vars.it.domain or inputs.address }}
  gateway: {name: "${{ vars.it.place.name }}", namespace: "${{ vars.it.place.namespace }}"}
  namespaces:
    {nats: nats-system, nats-auth-callout-service: nats-system, cert-manager: cert-manager, cassandra: cassandra-system,
     openbao-server: vault-system, api-keys: api-keys, admin-issuer-proxy: api-keys, sis: sis, ess-api: ess,
     nvcf-pki: cert-manager, ingress: "${{ vars.it.place.controller_namespace }}"}
  from: ${{ vars.it.repository }}
  login: ${{ (vars.it.username ~ ":" ~ vars.it.api_key) | b64encode }}
  pull: [{name: nvcr-pull-secret}]
  nodes: >-
    ${{ ["vault", "cassandra", "control-plane"]
    | map({item: vars.it.node_labels[item]
    | default({"nvcf.nvidia.com/workload": item} if vars.it.node_selectors else null)}) | merge }}
  is_traced: ${{ vars.it.tracing != null }}
  collector_host: ${{ vars.it.tracing and vars.it.tracing.protocol ~ "://" ~ vars.it.tracing.endpoint }}
  collector: ${{ vars.it.tracing and vars.collector_host ~ ":" ~ vars.it.tracing.port }}
  is_limited: ${{ "true" if vars.it.releases.ratelimiter.enabled else null }}
  limiter: ${{ vars.is_limited and "http://ratelimiter.nvcf.svc.cluster.local:7777" }}
  has_llm: ${{ vars.it.releases.llm-api-gateway.enabled }}
  llm_router: ${{ vars.it.llm_router_address or "llm-request-router.nvcf.svc.cluster.local:50071" }}
  is_spread: ${{ true if vars.it.is_multi_cluster else null }}
  # Workers on other clusters reach the control plane at these addresses. One cluster needs only the charts' defaults.
  workers:
    api: ${{ vars.is_spread and "http://api." ~ vars.domain }}
    grpc: ${{ vars.is_spread and "http://worker-api." ~ vars.domain }}
    nats: ${{ vars.is_spread and "nats://" ~ vars.nats_host ~ ":4222" }}
    tasks: ${{ vars.is_spread and "http://tasks." ~ vars.domain }}
    tasks_grpc: ${{ vars.is_spread and "http://worker-tasks." ~ vars.domain }}
    ess: ${{ vars.it.worker_urls.ess or vars.is_spread and "http://ess." ~ vars.domain }}
    invocation: ${{ vars.it.worker_urls.invocation or vars.is_spread and "http://invocation." ~ vars.domain }}
  pki: ${{ vars.it.llm_pki }}
  openbao_url: http://openbao-server.vault-system.svc.cluster.local:8200
  router_tls:
    certificate:
      enabled: true
      secretName: stargate-quic-tls
      issuerRef: {kind: ClusterIssuer, name: nvcf-openbao-pki}
      dnsNames: ${{ vars.pki and vars.pki.dns_names }}
    tls:
      secretName: stargate-quic-tls
      mountPath: /etc/stargate/tls
      certPath: /etc/stargate/tls/tls.crt
      keyPath: /etc/stargate/tls/tls.key
      quicInsecure: false
    pki:
      enabled: true
      namespace: vault-system
      allowedDomains: ${{ vars.pki and vars.pki.allowed_domains | join(",") }}
      image: {registry: "${{ vars.it.registry }}", repository: "${{ vars.from }}/nvcf-openbao-migrations", tag: 0.18.0}
      imagePullSecrets: ${{ vars.pull }}
  # The chart has these routes even without the release behind them, and they then never resolve.
  routes_by_release:
    {api: [nvcf-api, nvcf-api-grpc], nvct-api: [nvct-api, nvct-api-grpc], api-keys: [api-keys], sis: [sis], ess-api: [ess],
     invocation-service: [invocation-service], reval: [reval], llm-api-gateway: [llm-api-gateway]}
  idle_routes: ${{ vars.routes_by_release | map([] if vars.it.releases[item.key].enabled else item.value) | flatten }}
  route_annotations: '${{ vars.it.route_annotations | map({item.key: {"routeAnnotations": item.value}}) | merge }}'
  routes:
    nvcfApi:
      grpc: {enabled: "${{ vars.is_spread }}", hostnames: '${{ vars.is_spread and ["worker-api." ~ vars.domain] }}'}
    nvctApi:
      grpc: {enabled: "${{ vars.is_spread }}", hostnames: '${{ vars.is_spread and ["worker-tasks." ~ vars.domain] }}'}
    llmInvocation: {enabled: "${{ vars.has_llm }}"}
    vanityGateway:
      enabled: ${{ vars.it.releases.vanity-gateway.enabled }}
      hostnames: ${{ vars.it.vanity_hostnames or ["vanity." ~ vars.domain] }}
    nats: {enabled: true}
    ess: {enabled: true}

  # Each release gets its own values alone, so that a change reaches only those that use it.
  values:
    nats:
      nats:
        global: {image: {pullSecretNames: [nvcr-pull-secret]}}
        container:
          image:
            registry: &registry ${{ vars.it.registry }}
            repository: ${{ vars.from }}/nats-server
            tag: 2.11.17-alpine3.22
        reloader: {image: {registry: *registry, repository: "${{ vars.from }}/nats-server-config-reloader", tag: 0.23.0}}
        natsBox: {container: {image: {registry: *registry, repository: "${{ vars.from }}/nats-box", tag: 0.19.7-nonroot}}}
        nkeyJob: {image: &tools {registry: *registry, repository: "${{ vars.from }}/alpine-k8s"}}
        podTemplate:
          merge:
            spec: &placed
              nodeSelector: ${{ vars.nodes.control-plane }}
              tolerations: &tolerations ${{ vars.it.tolerations }}
        config: {jetstream: {fileStore: {pvc: {storageClassName: "${{ vars.it.storage_class }}"}}}}
        podDisruptionBudget: {enabled: false}
    cert-manager:
      cert-manager:
        global: &pulled {imagePullSecrets: "${{ vars.pull }}"}
        image: {repository: "${{ vars.it.images }}/cert-manager-controller"}
        webhook: {image: {repository: "${{ vars.it.images }}/cert-manager-webhook"}}
        cainjector: {image: {repository: "${{ vars.it.images }}/cert-manager-cainjector"}}
        acmesolver: {image: {repository: "${{ vars.it.images }}/cert-manager-acmesolver"}}
        startupapicheck: {image: {repository: "${{ vars.it.images }}/cert-manager-startupapicheck"}}
    cassandra:
      cassandra:
        global: {<<: *pulled, security: {allowInsecureImages: true}, defaultStorageClass: "${{ vars.it.storage_class }}"}
        replicaCount: ${{ vars.it.replicas.cassandra }}
        resourcesPreset: ${{ vars.it.cassandra_preset }}
        nodeSelector: ${{ vars.nodes.cassandra }}
        tolerations: *tolerations
        persistence: {size: "${{ vars.it.storage_size }}"}
        dbUser: {password: "${{ vars.it.cassandra_admin_password }}"}
        serviceRolePassword: ${{ vars.it.cassandra_password }}
        image: {registry: *registry, repository: "${{ vars.from }}/cassandra"}
        migrations: {image: {registry: *registry, repository: "${{ vars.from }}/nvcf-cassandra-migrations"}}
        initialization: {image: *tools}
    openbao-server:
      openbao:
        global: *pulled
        migrations:
          image: &migrations {registry: *registry, repository: "${{ vars.from }}/nvcf-openbao-migrations"}
          issuerDiscovery: {enabled: true}
          env:
            - {name: DEFAULT_CASSANDRA_PASSWORD, value: "${{ vars.it.cassandra_password }}"}
            - {name: NVCF_API_SIDECARS_IMAGE_PULL_SECRET, value: "${{ vars.login }}"}
            - {name: ADMIN_CLIENT_ID, value: ncp}
        injector:
          <<: &in-the-vault {nodeSelector: "${{ vars.nodes.vault }}", tolerations: *tolerations}
          image: {registry: *registry, repository: "${{ vars.from }}/oss-vault-k8s"}
          agentImage: &openbao {registry: *registry, repository: "${{ vars.from }}/nvcf-openbao"}
          replicas: ${{ vars.it.replicas.injector }}
          webhook: {failurePolicy: Ignore}
          podDisruptionBudget: {minAvailable: 1}
        server:
          <<: *in-the-vault
          image: *openbao
          dataStorage: {storageClass: "${{ vars.it.storage_class }}", size: "${{ vars.it.storage_size }}"}
          ha: {disruptionBudget: {enabled: false}}
    api-keys:
      apikeys:
        <<: [*pulled, *placed]
        fullnameOverride: api-keys
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-api-keys-service"}
    ess-api:
      ess:
        <<: [*pulled, *placed]
        fullnameOverride: ess-api
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-ess"}
        env: &traced
          MANAGEMENT_TRACING_ENABLED: ${{ vars.is_traced | string }}
          MANAGEMENT_OTLP_TRACING_ENDPOINT: ${{ vars.collector and vars.collector ~ "/v1/traces" }}
    sis:
      sis:
        <<: [*pulled, *placed]
        fullnameOverride: spot-instance-service
        image: {registry: *registry, repository: "${{ vars.from }}/icms-service-oss"}
        lls: {enabled: '${{ "lls" in vars.it.addons }}', hmacRotation: {image: *migrations}}
        env:
          <<: *traced
          MANAGEMENT_PROMETHEUS_METRICS_EXPORT_ENABLED: ${{ vars.it.metrics | string }}
          MANAGEMENT_METRICS_ENABLE_ALL: ${{ vars.it.metrics | string }}
    api:
      api:
        <<: [*pulled, *placed]
        fullnameOverride: nvcf-api
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-service-oss"}
        remoteConfig:
          configData:
            nvcf:
              llm-request-router:
                worker-address: ${{ vars.llm_router if vars.has_llm else null }}
        accountBootstrap:
          image: {<<: *tools, tag: 1.36.1, pullPolicy: IfNotPresent}
          limits: ${{ vars.it.limits }}
          registryCredentials:
            - &containers
              registryHostname: nvcr.io
              secret: {name: nvcr-containers, value: "${{ vars.login }}"}
              artifactTypes: [CONTAINER]
              tags: []
              description: NGC Container registry
            - {<<: *containers, registryHostname: helm.ngc.nvidia.com, artifactTypes: [HELM]}
            - registryHostname: api.ngc.nvidia.com
              secret: {name: ngc-model, value: "${{ vars.login }}"}
              artifactTypes: [MODEL, RESOURCE]
              tags: []
              description: NGC Model registry
        env:
          <<: *traced
          NVCF_NATS_REGION_PLACEMENT_TAG: dc
          NVCF_SIDECARS_HOSTNAME: *registry
          NVCF_SIDECARS_REPOSITORY: ${{ vars.from }}
          NVCF_FQDN: ${{ vars.workers.api }}
          NVCF_GLOBAL_FQDN_GRPC: ${{ vars.workers.grpc }}
          NVCF_NATS_WORKER_URL: ${{ vars.workers.nats }}
          # NVIDIA's Helmfile also sets NVCF_ESS_BASE_URL, which would send the API's own calls through the gateway.
          NVCF_ESS_WORKER_BASE_URL: ${{ vars.workers.ess }}
    nvct-api:
      nvctApi:
        <<: *pulled
        fullnameOverride: nvct-api
        image: {registry: *registry, repository: "${{ vars.from }}/nvct-service-oss"}
        env:
          <<: *traced
          # The chart hashes these values before it quotes them.
          MANAGEMENT_TRACING_ENABLED: ${{ vars.is_traced }}
          NVCT_SIDECARS_HOSTNAME: *registry
          NVCT_SIDECARS_REPOSITORY: ${{ vars.from }}
          NVCT_FQDN: ${{ vars.workers.tasks }}
          NVCT_GLOBAL_FQDN_GRPC: ${{ vars.workers.tasks_grpc }}
          # This service gives its workers the address that it uses itself.
          NVCT_ESS_BASE_URL: ${{ vars.workers.ess }}
          NVCT_ESS_WORKER_BASE_URL: ${{ vars.workers.ess }}
    invocation-service:
      invocation:
        <<: [*pulled, *placed]
        fullnameOverride: invocation-service
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-invocation-service"}
        env:
          SERVER__TRACING__ENDPOINT_IP: ${{ vars.collector_host }}
          SERVER__TRACING__ENDPOINT_PORT: ${{ vars.it.tracing.port | default(null) }}
          SERVER__ENVFILTER_DIRECTIVE: ${{ null if vars.is_traced else "otel::tracing=off,otel=off,server=trace,info" }}
          RATE_LIMIT_ENABLED: ${{ vars.is_limited }}
          RATE_LIMIT_ADDRESS: ${{ vars.limiter }}
          WORKER_STREAM_PROPERTIES__SELF_ADDRESS: ${{ vars.workers.invocation }}
    grpc-proxy:
      grpcproxy:
        <<: [*pulled, *placed]
        fullnameOverride: grpc-proxy
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-grpc-proxy"}
        env:
          OTEL_EXPORTER_OTLP_ENDPOINT: ${{ vars.collector }}
          TRACING: ${{ null if vars.is_traced else "none" }}
          NVCF_FQDN_GRPC: ${{ vars.workers.grpc }}
          NATS_FQDN: ${{ vars.workers.nats }}
          RATE_LIMIT_ENABLED: ${{ vars.is_limited }}
          RATE_LIMIT_ADDR: ${{ vars.limiter }}
    notary-service:
      notary:
        <<: [*pulled, *placed]
        fullnameOverride: notary-service
        image: {registry: *registry, repository: "${{ vars.from }}/notary-service"}
        env: *traced
    admin-issuer-proxy:
      adminIssuerProxy:
        <<: [*pulled, *placed]
        fullnameOverride: admin-token-issuer-proxy
        image: {registry: *registry, repository: "${{ vars.from }}/admin-token-issuer-proxy"}
        gateway:
          enabled: true
          namespace: ${{ vars.gateway.namespace }}
          gatewayRef: {name: "${{ vars.gateway.name }}"}
          hostname: api-keys.${{ vars.domain }}
          path: /v1/admin/keys
    reval:
      reval:
        <<: [*pulled, *placed]
        fullnameOverride: reval
        image: {registry: *registry, repository: "${{ vars.from }}/reval-server"}
        securityContext: {runAsNonRoot: true, runAsUser: 65532}
    nats-auth-callout-service:
      <<: *pulled
      natsAuthCalloutService:
        <<: *pulled
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-nats-auth-callout-service"}
    ratelimiter:
      rateLimiter:
        <<: *pulled
        image: {registry: *registry, repository: "${{ vars.from }}"}
        nodeSelector: ${{ vars.nodes.control-plane }}
        replicaCount: ${{ vars.it.replicas.ratelimiter }}
        env: {OTEL_EXPORTER_OTLP_ENDPOINT: "${{ vars.collector }}"}
    llm-request-router:
      llmRequestRouter:
        <<: &llm
          <<: [*pulled, *placed]
          enabled: true
          replicaCount: 3
          # Nothing here installs the CRD of a ServiceMonitor.
          metrics: {enabled: "${{ vars.it.metrics }}", serviceMonitor: {enabled: "${{ vars.it.metrics }}"}}
          observability: {tracing: {enabled: "${{ vars.is_traced }}", endpoint: "${{ vars.collector }}"}}
        fullnameOverride: llm-request-router
        image: {registry: *registry, repository: "${{ vars.from }}/stargate"}
        service: {grpcPort: 50071}
        certificate: ${{ vars.pki and vars.router_tls.certificate }}
        tls: ${{ vars.pki and vars.router_tls.tls }}
        pki: ${{ vars.router_tls.pki if vars.pki and vars.it.releases.nvcf-pki.enabled else null }}
    nvcf-pki:
      clusterIssuer:
        enabled: true
        name: nvcf-openbao-pki
        server: ${{ vars.openbao_url }}
        path: services/all/pki/nvcf-service-issuing/sign/nvcf-service-server
        auth:
          mountPath: /v1/auth/jwt
          role: cert-manager
          serviceAccount: {name: cert-manager, audience: "${{ vars.openbao_url }}"}
    state-metrics:
      stateMetrics:
        <<: [*pulled, *placed]
        enabled: true
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-state-metrics-service"}
        serviceMonitor: {enabled: false}
    llm-api-gateway:
      llmApiGateway:
        <<: *llm
        fullnameOverride: llm-api-gateway
        image: {registry: *registry, repository: "${{ vars.from }}/llm-api-gateway"}
    vanity-gateway:
      vanityGateway:
        <<: *pulled
        fullnameOverride: vanity-gateway
        replicaCount: ${{ vars.it.replicas.vanity_gateway }}
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-ai-api-gateway-service"}
        nodeSelector: ${{ vars.nodes.control-plane }}
        config: {otelExporterOtlpEndpoint: '${{ vars.collector or "" }}'}
    ingress:
      nvcfGatewayRoutes:
        domain: ${{ vars.domain }}
        gateways:
          shared: ${{ vars.gateway }}
          grpc: ${{ vars.it.grpc_gateway or vars.gateway }}
          nats: ${{ vars.it.nats_gateway or vars.gateway }}
        routes: ${{ vars.routes | merge(vars.route_annotations) }}
        podMonitors: {enabled: "${{ vars.it.metrics }}"}

resources:
  pull-secret:
    type: pull_secret
    name: nvcr-pull-secret
    namespaces: >-
      ${{ vars.values | keys
      | map(vars.namespaces[item] | default("nvcf") if vars.it.releases[item].enabled
      and item not in ["ingress", "nvcf-pki"] else [])
      | flatten }}
    registry: ${{ vars.it.registry }}
    username: ${{ vars.it.username }}
    password: ${{ vars.it.api_key }}
  cert-manager:
    type: cert_manager
    fallback: true
    when: &enabled ${{ vars.it.releases[resource.key].enabled }}
    needs: [pull-secret]
    with:
      <<: &chart
        chart: ${{ vars.it.releases[resource.key].chart }}
        version: ${{ vars.it.releases[resource.key].version }}
        username: ${{ null if vars.it.charts else vars.it.username }}
        password: ${{ null if vars.it.charts else vars.it.api_key }}
        values: ${{ vars.values[resource.key] | compact | merge(vars.it.releases[resource.key].values) }}
      subchart: cert-manager

  nats: &release
    <<: *chart
    type: chart
    when: *enabled
    needs: [pull-secret]
    timeout: ${{ vars.it.release_timeout }}
    namespace: ${{ vars.namespaces[resource.key] | default("nvcf") }}
    helm_flags: ${{ vars.it.releases[resource.key].flags }}
  cassandra: *release
  reval: *release
  openbao-server:
    <<: *release
    needs: [pull-secret, nats]
    runtime_secrets: [openbao-server-unseal, openbao-server-root-token, cluster-jwt]
  # OpenBao's injector fails open: a pod that starts before it silently lacks its secrets.
  notary-service: &after-openbao {<<: *release, needs: [pull-secret, openbao-server]}
  admin-issuer-proxy: *after-openbao
  nats-auth-callout-service: *after-openbao
  api-keys: &after-the-stores {<<: *release, needs: [pull-secret, openbao-server, cassandra]}
  sis: *after-the-stores
  ess-api: *after-the-stores
  nvct-api: *after-the-stores
  api: {<<: *release, needs: [pull-secret, ess-api]}
  invocation-service: &after-the-api {<<: *release, needs: [pull-secret, api]}
  grpc-proxy: *after-the-api
  ratelimiter: *after-the-api
  state-metrics: *after-the-api
  nvcf-pki:
    <<: *release
    needs: [openbao-server, cert-manager]
    # The router's hook creates the role with which this issuer logs in. The router's Certificate is waited for.
    readiness: [{kind: ClusterIssuer, skip: true}]
  llm-request-router:
    <<: *release
    needs: [pull-secret, api, nvcf-pki]
    runtime_secrets: ${{ vars.pki and [vars.router_tls.tls.secretName] }}
  llm-api-gateway: {<<: *release, needs: [pull-secret, llm-request-router]}
  vanity-gateway: {<<: *release, needs: [pull-secret, invocation-service]}
  ingress:
    <<: *release
    needs: [notary-service, api-keys]
    readiness: '${{ vars.idle_routes | map({"group": "gateway.networking.k8s.io", "name": item, "skip": true}) }}'
  # The CLI and the workers send this host name.
  api-route:
    type: lookup
    when: ${{ vars.it.releases.ingress.enabled }}
    needs: [ingress]
    timeout: 30s
    on_timeout: warn
    api_version: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    namespace: ${{ vars.gateway.namespace }}
    until: ${{ "api." ~ vars.domain in self.items | map(item.spec.hostnames | default([])) | flatten }}

outputs:
  host: ${{ vars.host }}
  grpc_host: ${{ vars.grpc_host }}
  nats_host: ${{ vars.nats_host }}
  url: http://${{ vars.host }}
  domain: ${{ vars.domain }}
  # A registration calls the releases under `registry`, and an agent calls those under `services`.
  registry: ${{ [resources.admin-issuer-proxy, resources.api-keys, resources.sis, resources.ingress] }}
  services: ${{ [resources.nats-auth-callout-service, resources.reval] }}
