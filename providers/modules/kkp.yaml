description: Kubermatic Kubernetes Platform with Argo CD. The resource's cluster is the master.

inputs:
  version: {type: string, description: "Of KKP, as in v2.29.7"}
  domain: string
  repo_url: {type: string, description: The git repository from which Argo CD takes the values}
  environment: {type: string, default: dev, description: "Its folder there, and the start of the tag"}
  check_tag: {type: bool, default: true, description: The plan asks git for the tag ENVIRONMENT-kkp-VERSION}
  installer:
    type: string
    default: null
    description: The unpacked release, from the config's folder. By default kubermatic-VERSION
  config: {type: string, description: "The KubermaticConfiguration's file, from the config's folder"}
  helm_values: {type: string, description: "The installer's values file, from the config's folder"}
  installer_flags: {type: list, each: string, default: [], description: "More for `deploy`, such as --storageclass=aws"}
  installer_timeout: {type: duration, default: 30m}
  seeds:
    type: map
    description: By name. One must be on the master
    each:
      fields:
        cluster: cluster
        folder: {type: string, default: null, description: In the environment's. By default its name}
        server: {type: string, default: null, description: As the master reaches it. By default the cluster's endpoint}
        spec: {type: map, default: {}, description: "Of the Seed: country, location, datacenters and so on"}
        apps: {type: map, default: {}, description: Over `apps`}
        storage_class: {type: map, default: null, description: In the place of `storage_class`}
  apps: {type: map, default: {}, description: "Values for the apps chart. nginx, certManager and the master's dex are on"}
  wait_for_apps: {type: bool, default: true, description: The apply ends when each application with autoSync has synced}
  apps_chart: {type: string, default: null, description: By default the installer's}
  argocd:
    default: {}
    fields:
      chart: {type: string, default: null, description: "A path or oci://…, in the place of the project's"}
      version: {type: string, default: null, description: "By default the newest, which egs.lock then pins"}
      cluster_issuer: {type: name, default: letsencrypt-prod}
      values: {type: map, default: {}}
  acme:
    default: null
    description: Creates Argo CD's `cluster_issuer` on each seed
    fields:
      email: string
      server: {type: string, default: "https://acme-v02.api.letsencrypt.org/directory"}
  ca_bundle: {type: string, default: null, description: "The PEM text of a CA that KKP and IAP must trust, such as a staging one"}
  storage_class: {type: map, default: null, description: "Creates kubermatic-fast on each seed: provisioner, parameters and so on"}
  dns: {one_of: [outputs, external-dns], default: outputs, description: "With external-dns, the master gets a DNSEndpoint too"}

vars:
  version: v${{ inputs.version | replace("v", "") }}
  tag: ${{ inputs.environment }}-kkp-${{ vars.version }}
  installer: ${{ inputs.installer or "./kubermatic-" ~ vars.version }}
  placed: '${{ inputs.seeds | map(item.value | merge({"name": item.key})) }}'
  master: >-
    ${{ (vars.placed | where(cluster=cluster.name))[0].name | default(null)
    | required("no seed is on the master; give one the `cluster` of this resource") }}
  # A seed whose cluster is `gone` is left out.
  present: ${{ vars.placed | where(cluster=clusters | keys) }}
  core: {enable: true, autoSync: true}
  seeds: >-
    ${{ vars.present | map({item.name: item | merge({
      "host": inputs.domain if item.name == vars.master else item.name ~ "." ~ inputs.domain,
      "zone": ("self" if item.name == vars.master else item.name) ~ ".seed." ~ inputs.domain,
      "apps": merge({"nginx": vars.core, "certManager": vars.core, "dex": vars.core}, inputs.apps,
        {"dex": {"enable": false}} if item.name != vars.master else null, item.apps)})}) | merge }}
  # The apps chart has these in KKP 2.28 to 2.31.
  known_apps:
    [dex, nginx, certManager, seedSettings, seedExtras, velero, prometheus, alertManager, grafana, kubeStateMetrics,
     nodeExporter, blackboxExporter, thanos, iapSeedMla, promtail, loki, minio, userMla, userMla.minio,
     userMla.minioLifecycleMgr, userMla.grafana, userMla.consul, userMla.cortex, userMla.lokiDistributed,
     userMla.alertmanagerProxy, userMla.iapMla, userMla.secrets]
  enabled_apps: >-
    ${{ vars.seeds | values | map(item.apps | where(enable=true) | merge(item.apps.userMla | where(enable=true)
    | map({"userMla." ~ item.key: item.value}) | merge if item.apps.userMla.enable | default(false) else null)) }}
  unknown_apps: >-
    ${{ vars.enabled_apps | merge | keys | map([] if item in vars.known_apps else item) | flatten }}
  idle_apps: >-
    ${{ vars.enabled_apps | map(item | where(autoSync=null)) | merge | keys
    | map(item if item in vars.known_apps and item != "userMla" else []) | flatten }}
  argo_runs_nginx: ${{ vars.seeds[vars.master].apps.nginx.enable }}
  # If Argo CD does not install cert-manager, egs does.
  skipped_charts: >-
    ${{ ["cert-manager"] + {"nginx": "nginx-ingress-controller", "dex": "dex"}
    | map(item.value if vars.seeds[vars.master].apps[item.key].enable else []) | flatten }}
  names: >-
    ${{ [{"name": inputs.domain, "seed": vars.master, "to": "ingress"}] + vars.seeds | map([
      {"name": "*." ~ item.value.host, "seed": item.key, "to": "ingress"},
      {"name": "grafana-user." ~ item.value.zone, "seed": item.key, "to": "ingress"},
      {"name": "alertmanager-user." ~ item.value.zone, "seed": item.key, "to": "ingress"},
      {"name": "*." ~ item.value.zone, "seed": item.key, "to": "proxy"}]) | flatten }}

resources:
  tag:
    type: probe
    when: ${{ inputs.check_tag }}
    timeout: 1m
    run: [git, ls-remote, --exit-code, --tags, --, "${{ inputs.repo_url }}", "refs/tags/${{ vars.tag }}"]
    env: {GIT_TERMINAL_PROMPT: "0"}
  no-tag:
    type: notice
    when: ${{ inputs.check_tag and resources.tag.code != 0 }}
    error: >-
      ${{ "the repository has no tag " ~ vars.tag if resources.tag.code == 2
      else "git cannot look for the tag " ~ vars.tag ~ ": " ~ resources.tag.stderr }}
    help: "push the tag; if this machine cannot reach the repository, write `check_tag: false`"
  installer-version:
    type: probe
    timeout: 1m
    run: ["${{ vars.installer }}/kubermatic-installer", version, --short]
  other-installer:
    type: notice
    when: ${{ resources.installer-version.ran and (resources.installer-version.stdout | split(" "))[-1] != vars.version }}
    error: >-
      `version` is ${{ vars.version }}, and the installer says:
      ${{ resources.installer-version.stdout or resources.installer-version.stderr }}
    help: unpack that release, and name its folder under `installer`
  unchecked:
    type: notice
    when: ${{ not resources.installer-version.ran }}
    warning: the sandbox runs no programs, so the git tag and the installer are not checked
  installed:
    type: lookup
    api_version: kubermatic.k8c.io/v1
    kind: KubermaticConfiguration
    optional: true
  # The installer decides, since it can upgrade the Community Edition.
  community-edition:
    type: notice
    when: >-
      ${{ vars.seeds | keys != ["kubermatic"]
      and ("Community Edition" in resources.installer-version.stdout if resources.installer-version.ran
      else resources.installed.object.status.kubermaticEdition | default("") == "CE") }}
    error: KKP's Community Edition allows one seed, which must be named kubermatic
    help: change `seeds`, or unpack the Enterprise Edition
  unknown-apps:
    type: notice
    when: ${{ vars.unknown_apps | length > 0 and not inputs.apps_chart }}
    warning: 'the apps chart of KKP 2.28 to 2.31 has no such application: ${{ vars.unknown_apps | join(", ") }}'
    help: check the name against the chart's values.yaml
  idle-apps:
    type: notice
    when: ${{ vars.idle_apps | length > 0 }}
    warning: 'Argo CD installs these only when someone syncs them: ${{ vars.idle_apps | join(", ") }}'
    help: "write `autoSync: true` beside `enable`, or `autoSync: false` if you mean that"
  skipped-minor:
    type: notice
    when: >-
      ${{ (vars.version | split("."))[1] | int
      > (resources.installed.object.status.kubermaticVersion | default(vars.version) | split("."))[1] | int + 1 }}
    error: KKP ${{ resources.installed.object.status.kubermaticVersion }} cannot skip a minor version to ${{ vars.version }}
    help: upgrade by one minor version at a time

  cert-managers:
    <<: &on-each-seed
      for_each: ${{ vars.seeds }}
      cluster: ${{ each.value.cluster }}
    type: lookup
    when: ${{ each.value.apps.certManager.enable }}
    api_version: apps/v1
    kind: Deployment
    selector: app.kubernetes.io/name=cert-manager
  second-cert-manager:
    <<: *on-each-seed
    type: notice
    when: >-
      ${{ each.value.apps.certManager.enable
      and "meta.helm.sh/release-name" in resources.cert-managers[each.key].object.metadata.annotations | default({}) }}
    error: the seed ${{ each.key }} has cert-manager as a Helm release, and Argo CD would install its own over that
    help: "write `certManager: {enable: false}` under its `apps`"

  argocd:
    <<: *on-each-seed
    type: chart
    chart: ${{ inputs.argocd.chart or "argo-cd" }}
    repo: ${{ null if inputs.argocd.chart else "https://argoproj.github.io/argo-helm" }}
    version: ${{ inputs.argocd.version }}
    namespace: argocd
    runtime_secrets: [argocd-initial-admin-secret, argocd-redis, argocd-server-tls]
    values: >-
      ${{ {"dex": {"enabled": false}, "configs": {"params": {"server.insecure": true}},
      "global": {"domain": "argocd." ~ each.value.host},
      "server": {"ingress": {"enabled": true, "ingressClassName": "nginx", "hostname": "argocd." ~ each.value.host,
        "tls": true, "annotations": {"cert-manager.io/cluster-issuer": inputs.argocd.cluster_issuer}}}}
      | merge(inputs.argocd.values) }}
  # Argo CD advises deleting this Secret once the password is changed.
  argocd-password:
    <<: *on-each-seed
    type: lookup
    needs: ["argocd[${{ each.key }}]"]
    api_version: v1
    kind: Secret
    namespace: argocd
    name: argocd-initial-admin-secret
    optional: true
  storage-class:
    <<: *on-each-seed
    type: manifest
    when: ${{ (each.value.storage_class or inputs.storage_class) != null }}
    objects:
      - >-
        ${{ merge({"volumeBindingMode": "WaitForFirstConsumer"}, each.value.storage_class or inputs.storage_class,
        {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "kubermatic-fast"}}) }}
  apps:
    <<: *on-each-seed
    type: chart
    needs: ["argocd[${{ each.key }}]", "storage-class[${{ each.key }}]"]
    chart: ${{ inputs.apps_chart or vars.installer ~ "/charts/gitops/kkp-argocd-apps" }}
    release: kkp-argo-apps
    # Some applications need what the installer creates, so `synced` waits for them at the end.
    wait: false
    values: >-
      ${{ {"kkpVersion": vars.version, "environment": inputs.environment, "seed": each.value.folder or each.key,
      "isMasterSeed": each.key == vars.master, "repoURL": inputs.repo_url, "valuesPathPrefix": "."}
      | merge(each.value.apps) }}
  left-by-argocd:
    <<: *on-each-seed
    type: notice
    needs: ["apps[${{ each.key }}]"]
    on_removal: >-
      what Argo CD has installed stays, with its volumes and load balancers:
      ${{ each.value.apps | where(enable=true) | keys | join(", ") }}
  cert-manager:
    <<: *on-each-seed
    type: cert_manager
    needs: ["apps[${{ each.key }}]"]
    fallback: ${{ not each.value.apps.certManager.enable }}
    with: {existing: '${{ "always" if each.value.apps.certManager.enable else "auto" }}'}
  issuer:
    <<: *on-each-seed
    type: manifest
    when: ${{ inputs.acme != null }}
    needs: ["cert-manager[${{ each.key }}]"]
    objects:
      - apiVersion: cert-manager.io/v1
        kind: ClusterIssuer
        metadata: {name: "${{ inputs.argocd.cluster_issuer }}"}
        spec:
          acme:
            email: ${{ inputs.acme.email }}
            server: ${{ inputs.acme.server }}
            privateKeySecretRef: {name: "${{ inputs.argocd.cluster_issuer }}-acme-account-key"}
            solvers: [{http01: {ingress: {class: nginx}}}]
  iap-ca: &proxy-ca
    <<: *on-each-seed
    type: manifest
    when: ${{ inputs.ca_bundle != null and each.value.apps.iapSeedMla.enable | default(false) }}
    namespace: iap
    objects:
      - apiVersion: v1
        kind: Secret
        metadata: {name: letsencrypt-staging-ca-cert}
        data: {ca.crt: "${{ inputs.ca_bundle | b64encode }}"}
  # The apps chart creates this namespace.
  mla-ca:
    <<: *proxy-ca
    when: ${{ inputs.ca_bundle != null and each.value.apps.userMla.enable | default(false) }}
    needs: ["apps[${{ each.key }}]"]
    namespace: mla
  first-ingress:
    <<: &nginx
      type: lookup
      api_version: v1
      kind: Service
      namespace: nginx-ingress-controller
      name: nginx-ingress-controller
      until: ${{ self.address }}
    when: ${{ vars.argo_runs_nginx }}
    needs: ["apps[${{ vars.master }}]"]

  installer:
    type: command
    needs: [skipped-minor, "cert-manager[${{ vars.master }}]", first-ingress]
    timeout: ${{ inputs.installer_timeout }}
    stand_in: kubermatic-installer
    run: >-
      ${{ [vars.installer ~ "/kubermatic-installer", "deploy", "--charts-directory=" ~ vars.installer ~ "/charts",
      "--config=" ~ inputs.config, "--helm-values=" ~ inputs.helm_values,
      "--skip-charts=" ~ vars.skipped_charts | join(",")] + inputs.installer_flags }}
    files: ["${{ inputs.config }}", "${{ inputs.helm_values }}"]
    triggers: ${{ vars.version }}
  left-by-installer:
    type: notice
    needs: [installer]
    on_removal: >-
      KKP has no uninstaller, so its operator, its CRDs, the namespace kubermatic and the load balancer nodeport-proxy
      stay. It refuses to delete a Seed that still has user clusters
  ca-bundle:
    type: manifest
    when: ${{ inputs.ca_bundle != null }}
    needs: [installer]
    objects:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: custom-ca-bundle, namespace: kubermatic}
        data: {ca-bundle.pem: "${{ inputs.ca_bundle }}"}
  ingress:
    <<: [*on-each-seed, *nginx]
    needs:
      - apps[${{ each.key }}]
      - ${{ resources.installer if each.key == vars.master and not vars.argo_runs_nginx else null }}

  # These objects are the ones that `kubermatic-installer convert-kubeconfig` creates.
  account:
    <<: *on-each-seed
    type: manifest
    objects:
      - {apiVersion: v1, kind: ServiceAccount, metadata: &account {name: kubermatic, namespace: kube-system}}
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata: {name: "kubermatic:cluster-admin"}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
        subjects: [{<<: *account, kind: ServiceAccount}]
  # The Secret is a separate resource, because Kubernetes deletes it if its ServiceAccount does not exist yet.
  token-secret:
    <<: *on-each-seed
    type: manifest
    needs: ["account[${{ each.key }}]"]
    objects:
      - apiVersion: v1
        kind: Secret
        type: kubernetes.io/service-account-token
        metadata:
          name: kubermatic-sa-token
          namespace: kube-system
          annotations: {kubernetes.io/service-account.name: kubermatic}
  token:
    <<: *on-each-seed
    type: lookup
    needs: ["token-secret[${{ each.key }}]"]
    api_version: v1
    kind: Secret
    namespace: kube-system
    name: kubermatic-sa-token
  kubeconfig:
    type: manifest
    for_each: ${{ vars.seeds }}
    needs: [installer]
    objects:
      - apiVersion: v1
        kind: Secret
        metadata: {name: "kubeconfig-${{ each.key }}", namespace: kubermatic}
        data:
          kubeconfig: >-
            ${{ {"apiVersion": "v1", "kind": "Config", "current-context": "seed",
            "clusters": [{"name": "seed", "cluster": {"server": each.value.server or clusters[each.value.cluster].endpoint,
              "certificate-authority-data": resources.token[each.key].data["ca.crt"] | b64encode}}],
            "users": [{"name": "seed", "user": {"token": resources.token[each.key].data.token}}],
            "contexts": [{"name": "seed", "context": {"cluster": "seed", "user": "seed"}}]} | to_json | b64encode }}
  seed:
    type: manifest
    for_each: ${{ vars.seeds }}
    needs: ["kubeconfig[${{ each.key }}]", ca-bundle]
    objects:
      - apiVersion: kubermatic.k8c.io/v1
        kind: Seed
        metadata: {name: "${{ each.key }}", namespace: kubermatic, annotations: {egs/cluster: "${{ each.value.cluster }}"}}
        spec: >-
          ${{ {"seedDNSOverwrite": each.value.zone} | merge(each.value.spec,
          {"kubeconfig": {"name": "kubeconfig-" ~ each.key, "namespace": "kubermatic", "fieldPath": "kubeconfig"}}) }}
  proxy:
    <<: *on-each-seed
    type: lookup
    needs: ["seed[${{ each.key }}]"]
    api_version: v1
    kind: Service
    namespace: kubermatic
    name: nodeport-proxy
    until: ${{ self.address }}
  dns:
    type: manifest
    when: ${{ inputs.dns == "external-dns" }}
    # User clusters are reached by these names, so the names must stay until the Seed is deleted.
    remove_after: [seed]
    objects:
      - apiVersion: externaldns.k8s.io/v1alpha1
        kind: DNSEndpoint
        metadata: {name: "${{ module.key }}", namespace: kubermatic}
        spec:
          endpoints: &records >-
            ${{ vars.names
            | map({"name": item.name, "at": (resources.ingress if item.to == "ingress" else resources.proxy)[item.seed]})
            | map({"dnsName": item.name, "targets": [item.at.address],
            "recordType": "CNAME" if item.at.object.status.loadBalancer.ingress[0].hostname | default(null)
            else "AAAA" if ":" in item.at.address else "A"}) }}
  # This does not wait for health, since some applications stay unhealthy until the DNS records exist.
  synced:
    <<: *on-each-seed
    type: lookup
    when: ${{ inputs.wait_for_apps }}
    needs: ["apps[${{ each.key }}]", seed, dns, "issuer[${{ each.key }}]"]
    default_timeout: 20m
    api_version: argoproj.io/v1alpha1
    kind: Application
    namespace: argocd
    selector: app.kubernetes.io/managed-by=Helm
    # Just after an upgrade, an application is still synced to its old revision.
    until: >-
      ${{ false not in self.items | map(
      item.metadata.annotations["meta.helm.sh/release-name"] | default("") != "kkp-argo-apps"
      or item.spec.syncPolicy.automated | default(null) == null
      or item.status.sync.status | default("") == "Synced"
      and item.status.sync.comparedTo.sources | default([item.status.sync.comparedTo.source | default({})])
      | map(item.targetRevision | default(""))
      == item.spec.sources | default([item.spec.source | default({})]) | map(item.targetRevision | default(""))) }}

outputs:
  records: *records
  url: https://${{ inputs.domain }}
  argocd: '${{ vars.seeds | map({item.key: "https://argocd." ~ item.value.host}) | merge }}'
  argocd_passwords: >-
    ${{ vars.seeds | map({item.key: resources.argocd-password[item.key].data.password | default(null)}) | merge }}
