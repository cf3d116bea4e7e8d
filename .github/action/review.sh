# shellcheck shell=bash source-path=SCRIPTDIR
# Finds the plan that was reviewed for this commit, or says why there is none.
source "$(dirname "$0")/common.sh"

object() {
  output objection "$1"
  exit 0
}

merged=$(api "commits/$GITHUB_SHA/pulls" --jq \
  'map(select(.merged_at and .merge_commit_sha == env.GITHUB_SHA))[0] // empty | "\(.number) \(.head.sha)"')
[ -n "$merged" ] || object "This commit is not the merge of a pull request."
read -r number head <<<"$merged"

found=$(our_comment "$number")
[ -n "$found" ] || object "Pull request $number has no plan for this stack."
read -r _ _ _ _ planned run plan_digest _ <<<"$found"
[ "$planned" = "$head" ] || object "The plan of pull request $number is not that of its last commit."
[[ $run =~ ^[0-9]+$ && $plan_digest =~ ^[0-9a-f]{64}$ ]] || object "The plan of pull request $number failed, or was offline."
[ "$(api "actions/runs/$run" --jq .head_sha)" = "$head" ] || object "The comment names a run of another commit."
output run "$run"
output digest "$plan_digest"
