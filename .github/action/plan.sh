# shellcheck shell=bash source-path=SCRIPTDIR
# Plans, and writes the plan in each form. A failure is told in the same places, and fails the job later.
source "$(dirname "$0")/common.sh"

plan="$EGS_FOLDER/egs.plan"
read_flags
run_egs "$EGS_FOLDER/plan.log" plan --out="$plan" --detailed-exitcode ${EGS_BASE:+"--base=$EGS_BASE"}
output exit-code "$status"

if [ -f "$plan" ]; then
  # The comment adds two lines. A job summary may have 1 MiB.
  GITHUB_ACTIONS='' egs show "$plan" --format markdown --max-size 65000 >"$EGS_FOLDER/plan.md" 2>/dev/null
  GITHUB_ACTIONS='' egs show "$plan" --format markdown --max-size 1000000 >>"$GITHUB_STEP_SUMMARY" 2>/dev/null
  GITHUB_ACTIONS='' egs show "$plan" --format html >"$EGS_FOLDER/plan.html" 2>/dev/null
else
  { printf '### The plan failed\n\n'; quoted "$EGS_FOLDER/plan.log"; } | tee -a "$GITHUB_STEP_SUMMARY" >"$EGS_FOLDER/plan.md"
fi
if [[ $status =~ ^[02]$ && -z $EGS_BASE ]]; then
  output digest "$(digest <"$plan")"
fi
