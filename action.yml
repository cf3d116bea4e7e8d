name: egs
description: Plan a stack on a pull request, apply that very plan on merge, or look for drift

inputs:
  command:
    description: plan, apply or drift
    required: true
  config:
    description: The config. By default egs.yaml, then egs-installer-config.yaml
    default: ""
  args:
    description: More flags for egs, such as --var-file. Give plan and apply the same
    default: ""
  base:
    description: With plan, a git ref to compare with offline. Such a plan cannot be applied
    default: ""
  id:
    description: Tells this stack's comment and artifact from others. By default a digest of config and args
    default: ""
  plan-from:
    description: With apply, pull-request for the merged one's plan, or this-run for that of an earlier job
    default: pull-request
  allow-data-loss:
    description: With apply, true allows the removal of CRDs, volume claims and namespaces
    default: "false"
  allow-evictions:
    description: With apply, true allows changes that evict pods or block nodes
    default: "false"
  lock-timeout:
    description: How long apply waits for a run that holds the lock
    default: 10m
  token:
    description: For the comment and the artifact
    default: ${{ github.token }}
  comment-author:
    description: The login that the token writes as. Nobody else's comment is updated or believed
    default: github-actions[bot]

outputs:
  changes:
    description: After plan or drift, true if there is something to apply, or a resource that base could not compare
    value: ${{ steps.plan.outputs.exit-code == '2' }}
  folder:
    description: After plan or drift, it holds egs.plan, plan.md and plan.html
    value: ${{ steps.setup.outputs.folder }}

runs:
  using: composite
  steps:
    - id: setup
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/.github/action/setup.sh"
      env:
        EGS_COMMAND: ${{ inputs.command }}
        EGS_CONFIG: ${{ inputs.config }}
        EGS_ARGS: ${{ inputs.args }}
        EGS_ID: ${{ inputs.id }}
        EGS_PLAN_FROM: ${{ inputs.plan-from }}

    - if: steps.setup.outputs.build != ''
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/egs-build
        key: egs-${{ runner.os }}-${{ runner.arch }}-${{ steps.setup.outputs.build }}

    - if: steps.setup.outputs.build != ''
      shell: bash
      run: |
        root="$RUNNER_TEMP/egs-build"
        # From its own folder, where no cargo config of the checkout is read.
        [ -x "$root/bin/egs" ] || (cd "$GITHUB_ACTION_PATH" && cargo install --locked --path cli --root "$root")
        echo "$root/bin" >>"$GITHUB_PATH"

    - id: plan
      if: inputs.command != 'apply'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/.github/action/plan.sh"
      env:
        EGS_FOLDER: ${{ steps.setup.outputs.folder }}
        EGS_CONFIG: ${{ inputs.config }}
        EGS_ARGS: ${{ inputs.args }}
        EGS_BASE: ${{ inputs.base }}

    - if: inputs.command != 'apply'
      uses: actions/upload-artifact@v4
      with:
        name: egs-plan-${{ steps.setup.outputs.key }}
        path: ${{ steps.setup.outputs.folder }}
        overwrite: true

    - if: inputs.command == 'plan' && github.event.pull_request.number
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/.github/action/comment.sh"
      env:
        EGS_FOLDER: ${{ steps.setup.outputs.folder }}
        EGS_KEY: ${{ steps.setup.outputs.key }}
        EGS_DIGEST: ${{ steps.plan.outputs.digest }}
        EGS_BASE: ${{ inputs.base }}
        EGS_PULL_REQUEST: ${{ github.event.pull_request.number }}
        EGS_HEAD: ${{ github.event.pull_request.head.sha }}
        EGS_AUTHOR: ${{ inputs.comment-author }}
        EGS_TOKEN: ${{ inputs.token }}

    - if: inputs.command != 'apply'
      shell: bash
      run: |
        case "$EGS_COMMAND $EGS_EXIT_CODE" in
          *" 0" | "plan 2") ;;
          "drift 2") echo "::error title=egs::The clusters differ from the config. The job summary says how."; exit 1 ;;
          *) exit 1 ;;
        esac
      env:
        EGS_COMMAND: ${{ inputs.command }}
        EGS_EXIT_CODE: ${{ steps.plan.outputs.exit-code }}

    - id: review
      if: inputs.command == 'apply' && inputs.plan-from == 'pull-request'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/.github/action/review.sh"
      env:
        EGS_KEY: ${{ steps.setup.outputs.key }}
        EGS_AUTHOR: ${{ inputs.comment-author }}
        EGS_TOKEN: ${{ inputs.token }}

    - if: inputs.command == 'apply' && steps.review.outputs.objection == ''
      uses: actions/download-artifact@v4
      with:
        name: egs-plan-${{ steps.setup.outputs.key }}
        path: ${{ steps.setup.outputs.folder }}
        run-id: ${{ steps.review.outputs.run || github.run_id }}
        github-token: ${{ inputs.token }}

    - if: inputs.command == 'apply'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/.github/action/apply.sh"
      env:
        EGS_FOLDER: ${{ steps.setup.outputs.folder }}
        EGS_CONFIG: ${{ inputs.config }}
        EGS_ARGS: ${{ inputs.args }}
        EGS_DIGEST: ${{ steps.review.outputs.digest }}
        EGS_OBJECTION: ${{ steps.review.outputs.objection }}
        EGS_ALLOW_DATA_LOSS: ${{ inputs.allow-data-loss }}
        EGS_ALLOW_EVICTIONS: ${{ inputs.allow-evictions }}
        EGS_LOCK_TIMEOUT: ${{ inputs.lock-timeout }}
