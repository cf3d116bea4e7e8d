# shellcheck shell=bash source-path=SCRIPTDIR
# Applies the reviewed plan. egs plans again, and refuses if that would do anything else.
source "$(dirname "$0")/common.sh"

plan="$EGS_FOLDER/egs.plan"
log="$EGS_FOLDER/apply.log"
read_flags

if [ -n "$EGS_OBJECTION" ]; then
  run_egs "$log" plan --detailed-exitcode
  [ "$status" = 0 ] || fail "$EGS_OBJECTION Nothing was applied. Run this workflow by hand to plan and approve."
  exit 0
fi
if [ -n "$EGS_DIGEST" ] && [ "$(digest <"$plan")" != "$EGS_DIGEST" ]; then
  fail "The artifact is not the plan that the comment shows. Nothing was applied."
fi

[ "$EGS_ALLOW_DATA_LOSS" != true ] || flags+=(--allow-data-loss)
[ "$EGS_ALLOW_EVICTIONS" != true ] || flags+=(--allow-evictions)
run_egs "$log" apply "$plan" --lock-timeout="$EGS_LOCK_TIMEOUT"
verdict=$([ "$status" = 0 ] && echo "Applied" || echo "The apply failed, or was refused")
{ printf '### %s\n\n' "$verdict"; quoted "$log"; } >>"$GITHUB_STEP_SUMMARY"
exit "$status"
