description: KubeRay's TPU webhook, after the cert-manager that it needs.

inputs:
  chart:
    type: string
    default: oci://us-docker.pkg.dev/ai-on-gke/kuberay-tpu-webhook-helm/kuberay-tpu-webhook
    description: A name in `repo`, a path, or oci://…
  repo: {type: string, default: null, description: The Helm repository}
  version: {type: string, default: null, description: "By default the newest, which egs.lock then pins"}
  release: {type: name, default: kuberay-tpu-webhook}
  namespace: {type: name, default: ray-system, description: Of its pods}
  release_namespace: {type: name, default: default, description: Of Helm's record}
  image: {type: string, default: null, description: "A repository, without the tag"}
  image_tag: {type: string, default: null}
  replicas: {type: integer, default: null}
  verbosity: {type: integer, default: null}
  certificate_duration: {type: duration, default: null}
  certificate_renew_before: {type: duration, default: null}
  cert_manager:
    default: {}
    description: For the one that it installs if the config and the cluster have none
    fields:
      chart: {type: string, default: null}
      repo: {type: string, default: null}
      version: {type: string, default: null}
  values: {type: map, default: {}, description: These win over the generated values}

vars:
  generated:
    tpuWebhook:
      namespace: {name: "${{ inputs.namespace }}"}
      image: {repository: "${{ inputs.image }}", tag: "${{ inputs.image_tag }}"}
      deployment: {replicas: "${{ inputs.replicas }}", verbosity: "${{ inputs.verbosity }}"}
      cert: {duration: "${{ inputs.certificate_duration }}", renewBefore: "${{ inputs.certificate_renew_before }}"}

resources:
  cert-manager: {type: cert_manager, fallback: true, with: "${{ inputs.cert_manager }}"}
  release:
    type: chart
    needs: [cert-manager]
    chart: ${{ inputs.chart }}
    repo: ${{ inputs.repo }}
    version: ${{ inputs.version }}
    release: ${{ inputs.release }}
    namespace: >-
      ${{ (inputs.release_namespace if inputs.release_namespace != inputs.namespace else null)
      | required("`release_namespace` must differ from `namespace`, which the chart itself makes") }}
    runtime_secrets: ["${{ inputs.namespace }}/kuberay-tpu-webhook-certs"]
    values: ${{ vars.generated | compact | merge(inputs.values) }}

outputs:
  namespace: ${{ inputs.namespace | after(resources.release) }}
