# shellcheck shell=bash source-path=SCRIPTDIR
# Checks the inputs, names the stack, and says whether egs must be built.
source "$(dirname "$0")/common.sh"

[[ $EGS_COMMAND =~ ^(plan|apply|drift)$ ]] || fail "The input command must be plan, apply or drift."
[[ $EGS_PLAN_FROM =~ ^(pull-request|this-run)$ ]] || fail "The input plan-from must be pull-request or this-run."
[[ $EGS_ID =~ ^([A-Za-z0-9]+[._-]?)*$ ]] || fail "The input id takes letters and digits, and single dots or hyphens."
[ "$GITHUB_EVENT_NAME" != pull_request_target ] ||
  fail "A config can read files and run commands, so egs refuses pull_request_target. Use pull_request."

key=${EGS_ID:-$(printf '%s\n%s' "$EGS_CONFIG" "$EGS_ARGS" | digest | cut -c 1-12)}
folder="$RUNNER_TEMP/egs-plan-$key"
rm -rf "$folder"
mkdir -p "$folder"
output key "$key"
output folder "$folder"

if ! command -v egs >/dev/null; then
  cd "$GITHUB_ACTION_PATH"
  output build "$(find Cargo.* cli engine providers state -type f | LC_ALL=C sort | xargs cat | digest)"
fi
