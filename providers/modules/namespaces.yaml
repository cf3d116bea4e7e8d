description: Namespaces with labels and annotations, made before whatever goes into them.

inputs:
  file:
    type: document
    description: The vendor's namespace-input.yaml, or what it would hold
    fields:
      auto_create_namespace: {type: bool, default: false, description: "Without it, they are left as they are"}
      namespaces:
        type: list
        each:
          fields:
            name: name
            labels: &pairs {type: list, default: [], each: {fields: {key: string, value: {type: string, default: ""}}}}
            annotations: *pairs

resources:
  namespace:
    type: namespace
    skip: ${{ not inputs.file.auto_create_namespace }}
    for_each: ${{ inputs.file.namespaces | pluck("name") }}
    name: ${{ each.key }}
    labels: '${{ (inputs.file.namespaces | where(name=each.key))[0].labels | map({item.key: item.value}) | merge }}'
    annotations: '${{ (inputs.file.namespaces | where(name=each.key))[0].annotations | map({item.key: item.value}) | merge }}'

outputs:
  names: ${{ inputs.file.namespaces | pluck("name") }}
