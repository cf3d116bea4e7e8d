description: Your own prices for KubeTally, sent to its service on the hub whenever they change.

inputs:
  file:
    type: document
    description: The vendor's custom-pricing-data.yaml, or what it would hold
    fields:
      kubernetes:
        default: {}
        fields:
          kubeconfig: {type: string, default: null, description: Not read. The resource's cluster counts}
          kubecontext: {type: string, default: null, description: Not read}
          namespace: {type: name, default: kubeslice-controller}
          service: {type: name, default: kubetally-pricing-service}
      cloud_providers:
        type: list
        each:
          fields:
            name: string
            instances:
              type: list
              each:
                fields: {region: string, component: string, instance_type: string, vcpu: string, price: string, gpu: string}
  port: {type: integer, default: 30001, description: Of the service}

vars:
  # Within the inner `map`, `item` is an instance; everywhere else it is the provider.
  rows: >-
    ${{ inputs.file.cloud_providers | map(([item.name] | csv) ~ "," ~ (item.instances
    | map([item.region, item.component, item.instance_type, item.vcpu, item.price, item.gpu] | csv)
    | join("\n" ~ ([item.name] | csv) ~ ",")) ~ "\n" if item.instances else "") | join("") }}
  boundary: egs-prices-7d1c0a9e
  upload:
    method: POST
    path: /api/v1/prices
    headers: {Content-Type: "multipart/form-data; boundary=${{ vars.boundary }}"}
    body: >-
      ${{ "--" ~ vars.boundary ~ "\r\n"
      ~ 'Content-Disposition: form-data; name="file"; filename="custom-pricing-data.csv"' ~ "\r\n"
      ~ "Content-Type: text/csv\r\n\r\n"
      ~ "cloud_provider,region,component,instance_type,vcpu,price,gpu\n" ~ vars.rows
      ~ "\r\n--" ~ vars.boundary ~ "--\r\n" }}

resources:
  # This lookup orders the module after the release that creates the Service.
  service:
    type: lookup
    api_version: v1
    kind: Service
    namespace: ${{ inputs.file.kubernetes.namespace }}
    name: ${{ inputs.file.kubernetes.service }}
  upload:
    type: http
    needs: [service]
    service:
      namespace: ${{ inputs.file.kubernetes.namespace }}
      name: ${{ inputs.file.kubernetes.service }}
      port: ${{ inputs.port }}
    create: ${{ vars.upload }}
    update: ${{ vars.upload }}
