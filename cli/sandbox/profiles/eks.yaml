# This profile imitates Amazon EKS with the AWS Load Balancer Controller. docs/reference/platforms.md describes the format.

objects:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: targetgroupbindings.elbv2.k8s.aws}
    spec:
      group: elbv2.k8s.aws
      scope: Namespaced
      names: {kind: TargetGroupBinding, plural: targetgroupbindings}
      versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]

rules:
  - for: {apiVersion: v1, kind: Service}
    where: {/spec/type: LoadBalancer}
    manager: controller
    finalizer: service.k8s.aws/resources
    create:
      - apiVersion: elbv2.k8s.aws/v1beta1
        kind: TargetGroupBinding
        metadata: {name: "k8s-${name}", labels: {service.k8s.aws/stack-name: "${name}"}}
