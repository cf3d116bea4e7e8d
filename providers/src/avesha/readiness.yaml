# Readiness rules for KubeSlice's custom resources. The header of object/readiness/kinds.yaml describes the fields.

- group: controller.kubeslice.io
  kinds: [Cluster]
  # The worker is installed with this Secret, and only then registers.
  ready: self.status.secretName
  makes: '[{"kind": "Secret", "namespace": self.metadata.namespace, "name": self.status.secretName}]'
  failed: self.status.registrationStatus in ["Failed", "DeregisterFailed"]
  healthy: self.status.registrationStatus == "Registered" and self.status.clusterHealth.clusterHealthStatus == "Normal"
  state: >-
    "its registration is " ~ self.status.registrationStatus
    if self.status.registrationStatus not in [null, "", "Pending", "Registered"]
    else "its controller has issued no credentials" if not self.status.secretName
    else "its worker has never connected" if not self.status.clusterHealth.clusterHealthStatus
    else (["its health is " ~ self.status.clusterHealth.clusterHealthStatus]
    + (self.status.clusterHealth.componentStatuses or []) | reject(componentHealthStatus="Normal")
    | map(item.component ~ " is " ~ item.componentHealthStatus)) | join(", ")

- group: controller.kubeslice.io
  kinds: [Project]
  # A Project's status stays empty, so egs waits for the objects that its controller creates.
  ready: "true"
  makes: >-
    [{"kind": "Namespace", "name": "kubeslice-" ~ self.metadata.name}]
    + (self.spec.serviceAccount.readWrite or [])
    | map({"kind": "Secret", "namespace": "kubeslice-" ~ self.metadata.name,
    "name": "kubeslice-rbac-rw-" ~ item | lower})
