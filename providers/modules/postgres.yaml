description: A PostgreSQL server with one database, for EGS's KubeTally.

inputs:
  chart:
    type: string
    default: oci://registry-1.docker.io/bitnamicharts/postgresql
    description: "Bitnami's chart: a name in `repo`, a path, or oci://…"
  repo: {type: string, default: null, description: The Helm repository}
  version: {type: string, default: null, description: "By default the newest, which egs.lock then pins"}
  username: {type: string, default: null, description: For the Helm repository}
  password: {type: string, default: null, secret: true, description: For the Helm repository}
  namespace: {type: name, default: kt-postgresql}
  release: {type: name, default: kt-postgresql}
  image:
    default: null
    description: In the place of the chart's
    fields: {registry: string, repository: string, tag: string}
  database:
    default: {}
    description: These take effect only on an empty volume
    fields:
      name: {type: string, default: postgres}
      user: {type: string, default: postgres}
      password: {type: string, default: null, secret: true, description: By default the chart generates one}
  storage:
    default: {}
    fields:
      size: {type: string, default: 10Gi}
      class: {type: string, default: null}
  values_files: {type: values_files, default: null, description: These yield to the generated values}
  values: {type: map, default: {}, description: These win over the generated values}
  on_failure: {type: string, default: null, description: "With `rollback`, a failed change is undone"}
  helm_flags: {default: null}
  ignore: {type: list, default: null, description: Fields and objects that are left to others}
  readiness: {type: list, default: null, description: Changes when some of its objects count as ready}

vars:
  is_superuser: ${{ inputs.database.user == "postgres" }}
  generated:
    fullnameOverride: ${{ inputs.release }}
    image: ${{ inputs.image }}
    # The chart refuses any image but Bitnami's without this.
    global: {security: {allowInsecureImages: "${{ inputs.image and true }}"}}
    auth:
      database: ${{ inputs.database.name }}
      username: ${{ inputs.database.user }}
      postgresPassword: ${{ inputs.database.password if vars.is_superuser else null }}
      password: ${{ null if vars.is_superuser else inputs.database.password }}
    primary: {persistence: {size: "${{ inputs.storage.size }}", storageClass: "${{ inputs.storage.class }}"}}
  values: ${{ vars.generated | compact | merge(inputs.values) }}
  # Whether it was given is known even while its value is not.
  has_password: ${{ "password" in inputs.database | compact }}
  service: ${{ vars.values.fullnameOverride ~ ("-primary" if vars.values.architecture | default("") == "replication" else "") }}

resources:
  release:
    type: chart
    chart: ${{ inputs.chart }}
    repo: ${{ inputs.repo }}
    version: ${{ inputs.version }}
    username: ${{ inputs.username }}
    password: ${{ inputs.password }}
    namespace: ${{ inputs.namespace }}
    release: ${{ inputs.release }}
    on_failure: ${{ inputs.on_failure }}
    helm_flags: ${{ inputs.helm_flags }}
    ignore: ${{ inputs.ignore }}
    readiness: ${{ inputs.readiness }}
    values_files: ${{ inputs.values_files }}
    values: ${{ vars.values }}
  login:
    type: lookup
    when: ${{ not vars.has_password }}
    needs: [release]
    api_version: v1
    kind: Secret
    namespace: ${{ inputs.namespace }}
    name: ${{ vars.values.auth.existingSecret | default(vars.values.fullnameOverride) }}

outputs:
  host: ${{ vars.service }}.${{ resources.release.namespace }}.svc.cluster.local
  port: 5432
  database: ${{ vars.values.auth.database }}
  user: ${{ vars.values.auth.username }}
  password: >-
    ${{ inputs.database.password if vars.has_password
    else resources.login.data["postgres-password" if vars.values.auth.username == "postgres" else "password"] }}
  sslmode: ${{ "require" if vars.values.tls.enabled | default(false) else "disable" }}
