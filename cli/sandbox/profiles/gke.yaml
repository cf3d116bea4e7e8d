# This profile imitates Google Kubernetes Engine. docs/reference/platforms.md describes the format.

rules:
  - for: {apiVersion: v1, kind: Namespace}
    manager: gke-resource-quota-controller
    create:
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: gke-resource-quotas}
        spec: {hard: {count/ingresses.networking.k8s.io: "100", count/jobs.batch: 5k, pods: "1500", services: "500"}}
  - for: {apiVersion: v1, kind: Service}
    manager: glbc
    merge: {metadata: {annotations: {cloud.google.com/neg: '{"ingress":true}'}}}
