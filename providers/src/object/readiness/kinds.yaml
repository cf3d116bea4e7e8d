# These rules say when well-known custom resources are ready. docs/reference/readiness.md has the same table in words.
#
# Each expression reads `self`, the object, and `conditions`, its conditions by type without those of an earlier generation.
#   ready    An apply waits until this holds.
#   failed   An apply fails once this has held for `grace`.
#   healthy  `egs status` asks for this too. An apply does not, since only a later step can make it hold.
#   state    A few words for messages. They must not quote a condition's message, which may hold a secret.
#   may_lag  Its status has no observedGeneration, so after a change it must stay ready for `min_ready`.
#   needs    The objects without which it cannot become ready. If a later step creates one, that step goes first.
#   makes    The objects of the core group that its controller must have made before it is ready.

- group: nvidia.com
  kinds: [ClusterPolicy]
  may_lag: true
  ready: self.status.state == "ready"
  failed: conditions.Error.status == "True" and conditions.Error.reason == "ReconcileFailed"
  grace: 1m
  state: '"its state is " ~ self.status.state'

- group: nvidia.com
  kinds: [NVIDIADriver]
  may_lag: true
  ready: self.status.state == "ready" and conditions.Ready.status == "True"
  failed: >-
    self.status.state == "disabled"
    or conditions.Error.status == "True" and conditions.Error.reason in ["ConflictingNodeSelector", "ReconcileFailed"]
  grace: 30s
  state: '"its state is " ~ self.status.state'

- group: cert-manager.io
  kinds: [Certificate]
  ready: conditions.Ready.status == "True" and conditions.Issuing.status != "True"
  # After a failure, cert-manager backs off for hours.
  failed: conditions.Issuing.status == "False" and self.status.lastFailureTime
  needs: >-
    [{"group": self.spec.issuerRef.group or "cert-manager.io", "kind": self.spec.issuerRef.kind or "Issuer",
    "namespace": self.metadata.namespace, "name": self.spec.issuerRef.name}]

- group: cert-manager.io
  kinds: [Issuer, ClusterIssuer]
  ready: conditions.Ready.status == "True"
  # An issuer that is a CA is not ready until another Certificate has been issued.
  failed: conditions.Ready.status == "False"
  grace: 1m
  needs: >-
    [{"kind": "Secret", "namespace": self.metadata.namespace, "name": self.spec.ca.secretName},
    {"group": "cert-manager.io", "kind": "Certificate", "namespace": self.metadata.namespace}] if self.spec.ca
    else [] if "selfSigned" in self.spec else [{"kind": "Secret", "namespace": self.metadata.namespace}]

- group: gateway.networking.k8s.io
  kinds: [Gateway]
  ready: >-
    conditions.Accepted.status == "True" and conditions.Programmed.status == "True" and self.status.addresses
    and not (self.status.listeners or []) | pluck("conditions") | flatten
    | where(type=["Accepted", "Programmed"]) | reject(status="True", observedGeneration=[self.metadata.generation, null])
  failed: >-
    conditions.Accepted.status == "False" and conditions.Accepted.reason != "Pending"
    or conditions.Programmed.status == "False" and conditions.Programmed.reason in ["Invalid", "AddressNotUsable"]
  state: >-
    (self.status.listeners or [])
    | map(["the listener " ~ item.name ~ " is not programmed"]
    if item.conditions | where(type="Programmed", status="False") else [])
    | flatten | join(", ") or (null if self.status.addresses else "it has no address")
  needs: >-
    [{"group": "gateway.networking.k8s.io", "kind": "GatewayClass", "name": self.spec.gatewayClassName}]
    + ([{"group": "cert-manager.io", "kind": "Certificate"}, {"kind": "Secret"}]
    if self.spec.listeners | reject(tls=null) else [])

- group: gateway.networking.k8s.io
  kinds: [HTTPRoute, GRPCRoute]
  ready: >-
    false not in (self.spec.parentRefs or []) | map((self.status.parents or [])
    | where({"parentRef.name": item.name, "parentRef.sectionName": item.sectionName,
    "parentRef.namespace": item.namespace or [self.metadata.namespace, null]})
    | pluck("conditions") | flatten
    | where(type=["Accepted", "ResolvedRefs"], status="True", observedGeneration=[self.metadata.generation, null])
    | length >= 2)
  failed: >-
    self.status.parents | pluck("conditions") | flatten
    | where(type=["Accepted", "ResolvedRefs"], status="False", observedGeneration=[self.metadata.generation, null])
    | reject(reason="Pending")
  # A backend that is not found may be on its way.
  grace: 30s
  state: >-
    (self.status.parents or []) | pluck("conditions") | flatten | where(status="False")
    | map(item.type ~ " is False: " ~ item.reason) | join(", ")
    or "it is not accepted yet by " ~ self.spec.parentRefs | pluck("name") | join(" and ")
  needs: >-
    (self.spec.parentRefs or []) | map({"group": item.group | default("gateway.networking.k8s.io"),
    "kind": item.kind or "Gateway", "namespace": item.namespace or self.metadata.namespace, "name": item.name})
    + (self.spec.rules or []) | pluck("backendRefs") | flatten | reject(name=null) | map({"group": item.group or "",
    "kind": item.kind or "Service", "namespace": item.namespace or self.metadata.namespace, "name": item.name})
    + [{"group": "gateway.networking.k8s.io", "kind": "ReferenceGrant"}]

- group: argoproj.io
  kinds: [Application]
  # Without automated sync, nothing happens until a person asks for it.
  ready: >-
    self.spec.syncPolicy.automated == null or self.spec.syncPolicy.automated.enabled == false
    or self.status.sync.status == "Synced" and self.status.health.status == "Healthy"
    and self.status.operationState.phase != "Running"
    and (self.status.sync.comparedTo.sources or [self.status.sync.comparedTo.source])
    | map([item.repoURL, item.path or null, item.chart or null, item.targetRevision or null,
    item.helm.values or null, item.helm.valuesObject or null, item.helm.parameters or null])
    == (self.spec.sources or [self.spec.source])
    | map([item.repoURL, item.path or null, item.chart or null, item.targetRevision or null,
    item.helm.values or null, item.helm.valuesObject or null, item.helm.parameters or null])
  # An operation's phase stays after the application has recovered.
  failed: >-
    self.spec.syncPolicy.automated != null and self.spec.syncPolicy.automated.enabled != false
    and (self.status.health.status == "Degraded"
    or self.status.operationState.phase in ["Failed", "Error"] and self.status.sync.status != "Synced"
    or conditions.InvalidSpecError or conditions.ComparisonError or conditions.SyncError)
  grace: 30s
  state: '"it is " ~ self.status.sync.status ~ " and " ~ self.status.health.status'
  needs: '[{"group": "argoproj.io", "kind": "AppProject", "name": self.spec.project}]'

- group: monitoring.coreos.com
  kinds: [Prometheus, Alertmanager]
  ready: >-
    self.spec.paused or conditions.Available.status == "True" and conditions.Reconciled.status == "True"
    and (self.status.updatedReplicas or 0) == (self.status.replicas or 0)
    or self.spec.replicas == 0 and conditions.Reconciled.status == "True"
  failed: conditions.Reconciled.status == "False" and not self.spec.paused
  grace: 30s

- group: ray.io
  kinds: [RayCluster]
  ready: >-
    conditions.RayClusterSuspended.status == "True" or conditions.HeadPodReady.status == "True"
    and (self.status.readyWorkerReplicas or 0) >= (self.status.desiredWorkerReplicas or 0)
  failed: conditions.ReplicaFailure.status == "True"
  state: (self.status.readyWorkerReplicas or 0) ~ " of " ~ self.status.desiredWorkerReplicas ~ " workers are ready"

- group: nvcf.nvidia.io
  kinds: [NVCFBackend]
  ready: self.status.agentStatus | lower == "healthy"
  state: '"its agent is " ~ self.status.agentStatus'

- group: kubermatic.k8c.io
  kinds: [KubermaticConfiguration]
  ready: self.status.kubermaticVersion

- group: kubermatic.k8c.io
  kinds: [Seed]
  # A seed that is paused makes no progress, by design.
  ready: self.status.phase in ["Healthy", "Paused"]
  failed: self.status.phase in ["Invalid", "Unhealthy"]
  grace: 2m
  state: '"its phase is " ~ self.status.phase'
  needs: '[{"kind": "Secret", "namespace": self.spec.kubeconfig.namespace, "name": self.spec.kubeconfig.name}]'

- group: external-secrets.io
  kinds: [ExternalSecret]
  may_lag: true
  ready: conditions.Ready.status == "True"
  failed: conditions.Ready.status == "False"
  grace: 1m
  needs: >-
    [{"group": "external-secrets.io", "kind": self.spec.secretStoreRef.kind or "SecretStore",
    "name": self.spec.secretStoreRef.name}]

- group: postgresql.cnpg.io
  kinds: [Cluster]
  may_lag: true
  ready: >-
    self.metadata.annotations["cnpg.io/hibernation"] == "on"
    or self.status.phase == "Cluster in healthy state" and conditions.Ready.status == "True"
    and self.status.readyInstances == self.spec.instances
  # The operator's phases are sentences.
  failed: >-
    self.status.phase in ["Cluster is unrecoverable and needs manual intervention", "Invalid cluster definition",
    "Cluster has incomplete or invalid image catalog", "Unable to create required cluster objects",
    "Cluster cannot proceed to reconciliation due to an unknown plugin being required", "Waiting for user action"]
  grace: 30s
  state: self.status.phase
