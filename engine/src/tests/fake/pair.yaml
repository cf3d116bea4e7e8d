inputs:
  name: string
  has_second: bool
resources:
  first: {type: thing, name: "${{ inputs.name }}-1"}
  second: {type: thing, name: "${{ inputs.name }}-2", when: "${{ inputs.has_second }}"}
