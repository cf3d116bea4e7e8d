description: The EGS controller, which runs on the hub.

inputs:
  chart: {type: string, default: kubeslice-controller-egs, description: "A name in `repo`, a path, or oci://…"}
  repo: {type: string, default: null, description: The Helm repository; for a bare chart name it is the vendor's}
  version: {type: string, default: null, description: Required for a chart from a repository}
  username: {type: string, default: null, description: For the Helm repository}
  password: {type: string, default: null, secret: true, description: For the Helm repository}
  namespace: {type: string, default: kubeslice-controller}
  release: {type: string, default: egs-controller}
  image_registry: {type: string, default: null, description: A mirror of the images}
  pull_secret: {type: map, default: null, description: "registry, username, password, and optionally email"}
  values_files: {type: values_files, default: null, description: These yield to the generated values}
  values: {type: map, default: {}, description: These win over the generated values}
  wait: {type: bool, default: true}
  on_failure: {type: string, default: null, description: "With `rollback`, a failed change is undone"}
  helm_flags: {default: null}
  ignore: {type: list, default: null, description: Fields and objects that are left to others}
  readiness: {type: list, default: null, description: Changes when some of its objects count as ready}
  dry_run: {type: string, default: fail, description: "With `warn`, what a dry run refuses is tried anyway"}
  restart_on_change: {type: bool, default: true, description: A changed Secret restarts the pods that read it}
  endpoint: {type: string, default: "${{ cluster.endpoint }}", description: The hub's API server as workers reach it}
  postgres: {type: map, default: null, description: "The outputs of `postgres`, which turn KubeTally on"}
  prometheus: {type: map, default: null, description: "The outputs of the hub's `prometheus`, which then scrapes it"}
  postgres_host: {type: string, default: null, description: Turns KubeTally on with a server of your own}
  postgres_port: {type: integer, default: 5432}
  postgres_user: {type: string, default: postgres}
  postgres_password: {type: string, default: null, secret: true}
  postgres_database: {type: string, default: postgres}
  postgres_sslmode: {type: string, default: require}
  postgres_secret: {type: string, default: null, description: Turns KubeTally on with the settings in this Secret}
  prometheus_url: {type: string, default: null, description: Where KubeTally reads usage. It wins over `prometheus`}

vars:
  vendor_repo: https://kubeslice.aveshalabs.io/repository/kubeslice-egs-helm-ent-prod/
  repo: ${{ inputs.repo or (null if "/" in inputs.chart or ".tgz" in inputs.chart else vars.vendor_repo) }}
  own_database:
    enabled: true
    postgresAddr: ${{ inputs.postgres_host }}
    postgresPort: ${{ inputs.postgres_port }}
    postgresUser: ${{ inputs.postgres_user }}
    postgresPassword: ${{ inputs.postgres_password }}
    postgresDB: ${{ inputs.postgres_database }}
    postgresSslmode: ${{ inputs.postgres_sslmode }}
  module_database: >-
    ${{ inputs.postgres and {"enabled": true, "postgresAddr": inputs.postgres.host, "postgresPort": inputs.postgres.port,
    "postgresUser": inputs.postgres.user, "postgresPassword": inputs.postgres.password,
    "postgresDB": inputs.postgres.database, "postgresSslmode": inputs.postgres.sslmode} }}
  secret_database: {enabled: true, existingSecret: true, postgresSecretName: "${{ inputs.postgres_secret }}"}
  # Which inputs were given is known even while their values are not.
  given: ${{ inputs | compact }}
  database: >-
    ${{ null | required("`postgres` excludes `postgres_host`, `postgres_password` and `postgres_secret`")
    if "postgres" in vars.given
    and ("postgres_host" in vars.given or "postgres_password" in vars.given or "postgres_secret" in vars.given)
    else vars.module_database if "postgres" in vars.given
    else vars.secret_database if "postgres_secret" in vars.given
    else vars.own_database if "postgres_host" in vars.given
    else null | required("`postgres_password` has no use without `postgres_host`") if "postgres_password" in vars.given
    else null }}
  generated:
    global:
      imageRegistry: ${{ inputs.image_registry }}
      imagePullSecrets: >-
        ${{ {"create": true, "registry": inputs.pull_secret.registry, "email": inputs.pull_secret.email | default(""),
        "username": inputs.pull_secret.username, "password": inputs.pull_secret.password}
        if inputs.pull_secret else null }}
      kubeTally: >-
        ${{ merge(vars.database,
        {"prometheusUrl": inputs.prometheus_url or inputs.prometheus and inputs.prometheus.internal_url}) }}
    serviceMonitor: '${{ inputs.prometheus and {"enabled": true, "namespace": inputs.prometheus.namespace} }}'
    kubeslice: {controller: {endpoint: "${{ inputs.endpoint }}"}}

resources:
  release:
    type: chart
    chart: ${{ inputs.chart }}
    repo: ${{ vars.repo }}
    version: >-
      ${{ inputs.version | required("a chart from a repository needs `version`") if vars.repo else inputs.version }}
    username: ${{ inputs.username }}
    password: ${{ inputs.password }}
    namespace: ${{ inputs.namespace }}
    release: ${{ inputs.release }}
    wait: ${{ inputs.wait }}
    on_failure: ${{ inputs.on_failure }}
    helm_flags: ${{ inputs.helm_flags }}
    ignore: ${{ inputs.ignore }}
    readiness: ${{ inputs.readiness }}
    dry_run: ${{ inputs.dry_run }}
    restart_on_change: ${{ inputs.restart_on_change }}
    values_files: ${{ inputs.values_files }}
    values: ${{ vars.generated | compact | merge(inputs.values) }}

outputs:
  namespace: ${{ resources.release.namespace }}
  release: ${{ resources.release.release }}
  endpoint: ${{ inputs.endpoint }}
