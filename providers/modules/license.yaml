description: The vendor's licence for EGS, as a Secret on the hub. `egs preflight` prints the fingerprint that it is issued for.

inputs:
  file: {type: path, default: null, description: The vendor's egs-license.yaml}
  text: {type: string, default: null, secret: true, description: "That file's text, from `secrets`"}
  namespace: {type: name, default: kubeslice-controller, description: The controller's}

resources:
  secret:
    type: manifest
    file: ${{ inputs.file }}
    yaml: '${{ inputs.text if inputs.file else inputs.text | required("a licence needs `file` or `text`") }}'
    namespace: ${{ inputs.namespace }}
    overlays: [{metadata: {namespace: "${{ inputs.namespace }}"}}]
