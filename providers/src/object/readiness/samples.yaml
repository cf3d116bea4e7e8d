# Samples for tests.rs, by API version and kind. Each object is at generation 2.

apps/v1 Deployment:
  - {status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1}, verdict: ready}
  - {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}, verdict: waiting - has 0 of 1}
  # The pod that is available is the old one.
  - {status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1}, verdict: waiting - has 0 of 1}
  - {status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 2}, verdict: waiting - still has pods}
  # With `maxUnavailable: 1`, Kubernetes calls this available.
  - status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, conditions: [{type: Available, status: "True"}]}
    verdict: waiting - has 0 of 1
  - {spec: {strategy: {type: Recreate}}, status: {observedGeneration: 2}, verdict: waiting - has 0 of 1}
  - {spec: {replicas: 0}, status: {observedGeneration: 2}, verdict: ready, problem: has been scaled to 0}
  - {spec: {paused: true}, verdict: ready, problem: has 0 of 1 pods ready}
  - status: {observedGeneration: 2, conditions: &overdue [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}
    verdict: failed - has exceeded its progress deadline
  - {status: {observedGeneration: 1, conditions: *overdue}, verdict: waiting}

apps/v1 StatefulSet:
  - {status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1}, verdict: ready}
  - {status: {observedGeneration: 2, replicas: 1, readyReplicas: 1}, verdict: waiting - has 0 of 1}
  - {status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 0}, verdict: waiting}
  - {status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2}, verdict: waiting - still has pods}
  - spec: &partitioned {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}
    status: {observedGeneration: 2, replicas: 3, updatedReplicas: 1, readyReplicas: 3}
    verdict: ready
  - {spec: *partitioned, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3}, verdict: waiting - has 2 of 3}
  - spec: &on-delete {updateStrategy: {type: OnDelete}}
    status: {observedGeneration: 2, replicas: 1}
    verdict: ready
    problem: has 0 of 1 pods ready
  - {spec: *on-delete, status: {observedGeneration: 2}, verdict: waiting}

apps/v1 DaemonSet:
  - {status: {observedGeneration: 2, desiredNumberScheduled: 1, updatedNumberScheduled: 1, numberAvailable: 1}, verdict: ready}
  - {status: {observedGeneration: 2, desiredNumberScheduled: 1, updatedNumberScheduled: 1}, verdict: waiting - has 0 of 1}
  - {status: {observedGeneration: 2, desiredNumberScheduled: 3, updatedNumberScheduled: 1, numberAvailable: 3}, verdict: waiting}
  - {status: {observedGeneration: 2, desiredNumberScheduled: 0}, verdict: ready}
  - {status: {desiredNumberScheduled: 0}, verdict: waiting}
  - {spec: *on-delete, status: {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2}, verdict: ready}
  - spec: *on-delete
    status: {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2}
    verdict: waiting - has 0 of 2

apps/v1 ReplicaSet:
  - {status: {observedGeneration: 2, availableReplicas: 1}, verdict: ready}
  - {status: {observedGeneration: 2, replicas: 1}, verdict: waiting}

batch/v1 Job:
  - {status: {active: 1}, verdict: waiting - has not completed}
  - {status: {conditions: [{type: Complete, status: "True"}]}, verdict: ready}
  - {status: {conditions: [{type: Failed, status: "True"}]}, verdict: failed}
  - {spec: {suspend: true}, verdict: ready}

v1 Pod:
  - {status: {phase: Running, conditions: &ready [{type: Ready, status: "True"}]}, verdict: ready}
  - {status: {phase: Succeeded}, verdict: ready}
  - {status: {phase: Failed}, verdict: failed}
  - status: {phase: Running, containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}
    verdict: waiting - is not ready (CrashLoopBackOff)

v1 PersistentVolumeClaim:
  - {status: {phase: Bound}, verdict: ready}
  - {status: {phase: Pending}, verdict: waiting}
  - {status: {phase: Lost}, verdict: failed}

v1 Service:
  - {spec: {type: LoadBalancer}, verdict: ready}

v1 Node:
  - {status: {conditions: &unready [{type: Ready, status: "False", reason: Slow, message: a secret}]}, verdict: ready}

apiextensions.k8s.io/v1 CustomResourceDefinition:
  - {status: {conditions: [{type: Established, status: "True"}]}, verdict: ready}
  - {verdict: waiting}
  - {status: {conditions: [{type: NamesAccepted, status: "False"}]}, verdict: failed}

# The kind's name does not make it a workload.
example.com/v1 Job:
  - {verdict: ready}
  - {status: {conditions: [{type: Synced, status: "False"}]}, verdict: ready}
  - {status: {conditions: *ready}, verdict: ready}
  - {status: {conditions: *unready}, verdict: "waiting - is not ready (Ready is False: Slow)"}
  - {status: {conditions: {Ready: {status: Unknown}}}, verdict: waiting}
  - {status: {observedGeneration: "1", conditions: *ready}, verdict: waiting - has a change}
  - {status: {conditions: &stale [{type: Ready, status: "True", observedGeneration: 1}]}, verdict: waiting - has a change}
  - {status: {conditions: [{type: Reconciling, status: "True"}, {type: Ready, status: "True"}]}, verdict: waiting}
  - {status: {conditions: [{type: Stalled, status: "True"}]}, verdict: failed}
  - {status: {conditions: [{type: Stalled, status: "True", observedGeneration: 1}]}, verdict: waiting}
  - {status: {conditions: [{type: Stalled, status: "False"}]}, verdict: ready}

nvidia.com/v1 ClusterPolicy:
  - {verdict: waiting - is not ready (it has no status}
  - {status: {state: ready}, verdict: ready}
  - status: {state: notReady, conditions: [{type: Error, status: "True", reason: OperandNotReady}]}
    verdict: "waiting - is not ready (its state is notReady, Error is True: OperandNotReady)"
  - {status: {conditions: [{type: Error, status: "True", reason: ReconcileFailed}]}, verdict: failed}

nvidia.com/v1alpha1 NVIDIADriver:
  - {status: {state: ready, conditions: *ready}, verdict: ready}
  - {status: {state: notReady, conditions: [{type: Error, status: "True", reason: DriverNotReady}]}, verdict: waiting}
  - {status: {conditions: [{type: Error, status: "True", reason: ConflictingNodeSelector}]}, verdict: failed}
  - {status: {state: disabled}, verdict: failed}

cert-manager.io/v1 Certificate:
  - {status: {conditions: *ready}, verdict: ready}
  - {status: {conditions: *stale}, verdict: waiting - is not ready (its conditions are from before}
  - {status: {conditions: *unready}, verdict: waiting}
  - {status: {conditions: [{type: Ready, status: "True"}, {type: Issuing, status: "True"}]}, verdict: waiting}
  - {status: {lastFailureTime: "2030-01-01T00:00:00Z", conditions: [{type: Issuing, status: "False"}]}, verdict: failed}

cert-manager.io/v1 Issuer:
  - {verdict: waiting}
  - {status: {conditions: *ready}, verdict: ready}
  - {status: {conditions: *unready}, verdict: failed}

gateway.networking.k8s.io/v1 Gateway:
  - status:
      addresses: &addresses [{value: a}]
      conditions: &programmed [{type: Accepted, status: "True"}, {type: Programmed, status: "True"}]
      listeners: [{name: http, conditions: *programmed}]
    verdict: ready
  - {status: {conditions: *programmed}, verdict: waiting - is not ready (it has no address}
  - status: {addresses: *addresses, conditions: *programmed, listeners: [{name: tls, conditions: [{type: Programmed, status: "False"}]}]}
    verdict: waiting - is not ready (the listener tls is not programmed
  - {status: {conditions: [{type: Accepted, status: "False", reason: Pending}]}, verdict: waiting}
  - {status: {conditions: [{type: Programmed, status: "False", reason: AddressNotAssigned}]}, verdict: waiting}
  - {status: {conditions: [{type: Programmed, status: "False", reason: AddressNotUsable}]}, verdict: failed}
  - {status: {conditions: [{type: Accepted, status: "False", reason: ListenersNotValid}]}, verdict: failed}

gateway.networking.k8s.io/v1 HTTPRoute:
  - {verdict: ready}
  - {spec: &route {parentRefs: [{name: a}]}, verdict: waiting - is not ready (it is not accepted yet by a)}
  - spec: *route
    status: &attached
      parents:
        - parentRef: {name: a, namespace: ns}
          conditions: [{type: Accepted, status: "True", observedGeneration: 2}, {type: ResolvedRefs, status: "True"}]
    verdict: ready
  - {spec: {parentRefs: [{name: a}, {name: b}]}, status: *attached, verdict: waiting}
  - {spec: {parentRefs: [{name: a, sectionName: tls}]}, status: *attached, verdict: waiting}
  - spec: *route
    status: {parents: [{parentRef: {name: a}, conditions: [{type: ResolvedRefs, status: "False", reason: BackendNotFound}]}]}
    verdict: "failed - has failed (ResolvedRefs is False: BackendNotFound)"
  - spec: *route
    status: {parents: [{parentRef: {name: a}, conditions: [{type: Accepted, status: "False", observedGeneration: 1}]}]}
    verdict: waiting

argoproj.io/v1alpha1 Application:
  - {status: {health: {status: Degraded}}, verdict: ready}
  - {spec: &synced {syncPolicy: {automated: {}}, source: &source {repoURL: a, targetRevision: v2}}, verdict: waiting}
  - {spec: *synced, status: {sync: &sync {status: Synced, comparedTo: {source: *source}}, health: &well {status: Healthy}}, verdict: ready}
  - {spec: *synced, status: {sync: *sync, health: *well, operationState: {phase: Running}}, verdict: waiting}
  - {spec: *synced, status: {sync: {status: Synced, comparedTo: {source: {repoURL: a, targetRevision: v1}}}, health: *well}, verdict: waiting}
  - spec: {syncPolicy: {automated: {}}, sources: [*source]}
    status: {sync: {status: Synced, comparedTo: {source: {repoURL: ""}, sources: [*source]}}, health: *well}
    verdict: ready
  - {spec: *synced, status: {sync: *sync, health: {status: Progressing}}, verdict: waiting - is not ready (it is Synced and Progressing)}
  - {spec: *synced, status: {sync: *sync, health: {status: Degraded}}, verdict: failed}
  - {spec: *synced, status: {operationState: {phase: Error}}, verdict: failed}
  - {spec: *synced, status: {conditions: [{type: ComparisonError}]}, verdict: failed - has failed (ComparisonError)}

monitoring.coreos.com/v1 Prometheus:
  - status: {replicas: 2, updatedReplicas: 2, conditions: &up [{type: Available, status: "True"}, {type: Reconciled, status: "True"}]}
    verdict: ready
  - {status: {replicas: 2, updatedReplicas: 1, conditions: *up}, verdict: waiting}
  - {status: {conditions: [{type: Available, status: Degraded}, {type: Reconciled, status: "True"}]}, verdict: waiting}
  - {status: {conditions: [{type: Reconciled, status: "False"}]}, verdict: failed}
  - {spec: {paused: true}, verdict: ready}

ray.io/v1 RayCluster:
  - {status: {readyWorkerReplicas: 2, desiredWorkerReplicas: 2, conditions: &head [{type: HeadPodReady, status: "True"}]}, verdict: ready}
  - {status: {desiredWorkerReplicas: 2, conditions: *head}, verdict: waiting - is not ready (0 of 2 workers}
  - {status: {conditions: [{type: RayClusterSuspended, status: "True"}]}, verdict: ready}
  - {status: {conditions: [{type: ReplicaFailure, status: "True"}]}, verdict: failed}

nvcf.nvidia.io/v1 NVCFBackend:
  - {verdict: waiting}
  - {status: {agentStatus: Healthy}, verdict: ready}
  - {status: {agentStatus: unhealthy}, verdict: waiting - is not ready (its agent is unhealthy)}

kubermatic.k8c.io/v1 KubermaticConfiguration:
  - {verdict: waiting}
  - {status: {kubermaticVersion: v2.29.7}, verdict: ready}

kubermatic.k8c.io/v1 Seed:
  - {status: {phase: Healthy}, verdict: ready}
  - {status: {phase: Paused}, verdict: ready}
  - status: {phase: Invalid, conditions: {KubeconfigValid: {status: "False"}}}
    verdict: failed - has failed (its phase is Invalid, KubeconfigValid is False)

external-secrets.io/v1 ExternalSecret:
  - {verdict: waiting}
  - {status: {conditions: *ready}, verdict: ready}
  - {status: {conditions: *unready}, verdict: failed}

postgresql.cnpg.io/v1 Cluster:
  - {spec: {instances: 2}, status: {phase: Cluster in healthy state, readyInstances: 2, conditions: *ready}, verdict: ready}
  - {spec: {instances: 3}, status: {phase: Cluster in healthy state, readyInstances: 2, conditions: *ready}, verdict: waiting}
  - {status: {phase: Switchover in progress}, verdict: waiting}
  - {status: {phase: Invalid cluster definition}, verdict: failed}
