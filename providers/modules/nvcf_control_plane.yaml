description: A part of `nvcf`. It installs the releases of the control plane.

inputs:
  settings: {type: map, description: "The inputs of `nvcf`, completed"}
  address: {type: string, description: The gateway's}

vars:
  it: ${{ inputs.settings }}
  host: ${{ "[" ~ inputs.address ~ "]" if ":" in inputs.address else inputs.address }}
  domain: ${{ vars.it.domain or inputs.address }}
  gateway: {name: "${{ vars.it.place.name }}", namespace: "${{ vars.it.place.namespace }}"}
  namespaces:
    {nats: nats-system, nats-auth-callout-service: nats-system, cert-manager: cert-manager, cassandra: cassandra-system,
     openbao-server: vault-system, api-keys: api-keys, admin-issuer-proxy: api-keys, sis: sis, ess-api: ess,
     ingress: "${{ vars.it.place.controller_namespace }}"}
  from: ${{ vars.it.repository }}
  login: ${{ (vars.it.username ~ ":" ~ vars.it.api_key) | b64encode }}
  pull: [{name: nvcr-pull-secret}]
  nodes: >-
    ${{ ["vault", "cassandra", "control-plane"]
    | map({item: {"nvcf.nvidia.com/workload": item} if vars.it.node_selectors else null}) | merge }}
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
    nats: ${{ vars.is_spread and "nats://" ~ vars.host ~ ":4222" }}
    tasks: ${{ vars.is_spread and "http://tasks." ~ vars.domain }}
    tasks_grpc: ${{ vars.is_spread and "http://worker-tasks." ~ vars.domain }}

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
        replicaCount: 3
        resourcesPreset: xlarge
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
          replicas: 2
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
        replicaCount: 1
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
    llm-api-gateway:
      llmApiGateway:
        <<: *llm
        fullnameOverride: llm-api-gateway
        image: {registry: *registry, repository: "${{ vars.from }}/llm-api-gateway"}
    vanity-gateway:
      vanityGateway:
        <<: *pulled
        fullnameOverride: vanity-gateway
        image: {registry: *registry, repository: "${{ vars.from }}/nvcf-ai-api-gateway-service"}
        nodeSelector: ${{ vars.nodes.control-plane }}
        config: {otelExporterOtlpEndpoint: '${{ vars.collector or "" }}'}
    ingress:
      nvcfGatewayRoutes:
        domain: ${{ vars.domain }}
        gateways: {shared: "${{ vars.gateway }}", grpc: "${{ vars.gateway }}", nats: "${{ vars.gateway }}"}
        routes:
          nvcfApi:
            grpc: {enabled: "${{ vars.is_spread }}", hostnames: '${{ vars.is_spread and ["worker-api." ~ vars.domain] }}'}
          nvctApi:
            grpc: {enabled: "${{ vars.is_spread }}", hostnames: '${{ vars.is_spread and ["worker-tasks." ~ vars.domain] }}'}
          llmInvocation: {enabled: "${{ vars.has_llm }}"}
          vanityGateway: {enabled: "${{ vars.it.releases.vanity-gateway.enabled }}", hostnames: ["vanity.${{ vars.domain }}"]}
          nats: {enabled: true}
          ess: {enabled: true}
        podMonitors: {enabled: "${{ vars.it.metrics }}"}

resources:
  pull-secret:
    type: pull_secret
    name: nvcr-pull-secret
    namespaces: >-
      ${{ vars.values | keys
      | map(vars.namespaces[item] | default("nvcf") if vars.it.releases[item].enabled and item != "ingress" else [])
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
  llm-request-router: *after-the-api
  llm-api-gateway: {<<: *release, needs: [pull-secret, llm-request-router]}
  vanity-gateway: {<<: *release, needs: [pull-secret, invocation-service]}
  ingress: {<<: *release, needs: [notary-service, api-keys]}

outputs:
  host: ${{ vars.host }}
  url: http://${{ vars.host }}
  domain: ${{ vars.domain }}
  # A registration calls the releases under `registry`, and an agent calls those under `services`.
  registry: ${{ [resources.admin-issuer-proxy, resources.api-keys, resources.sis, resources.ingress] }}
  services: ${{ [resources.nats-auth-callout-service, resources.reval] }}
