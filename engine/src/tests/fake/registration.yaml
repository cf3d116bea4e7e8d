inputs:
  name: string
  project: {type: string, default: none}
resources:
  object: {type: thing, name: "cluster-${{ inputs.name }}", value: "${{ inputs.project }}"}
  credentials: {type: probe, name: "cluster-${{ inputs.name }}", needs: [object]}
outputs:
  name: ${{ inputs.name }}
  token: ${{ resources.credentials.token }}
