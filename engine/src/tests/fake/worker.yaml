inputs:
  registration: map
  replicas: {default: 1}
resources:
  login: {type: thing, name: "login-${{ cluster.name }}", namespace: system, value: "${{ inputs.registration.token }}"}
  release:
    type: thing
    name: worker-${{ cluster.name }}
    namespace: system
    needs: [login]
    remove_after: ${{ inputs.registration }}
    replicas: ${{ inputs.replicas }}
    value: ${{ inputs.registration.token }}
