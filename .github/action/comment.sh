# shellcheck shell=bash source-path=SCRIPTDIR
# Keeps one comment for the stack. Its hidden first line says which plan it shows, and for which commit.
source "$(dirname "$0")/common.sh"

post() {
  local head found
  head=$(api "pulls/$EGS_PULL_REQUEST" --jq .head.sha) || return
  if [ "$head" != "$EGS_HEAD" ]; then
    echo "The pull request has a later commit, whose run writes the comment."
    return 0
  fi
  found=$(our_comment "$EGS_PULL_REQUEST") || return
  if [ -n "$found" ]; then
    api "issues/comments/${found%% *}" --method PATCH --field "body=@$1" --silent
  else
    api "issues/$EGS_PULL_REQUEST/comments" --method POST --field "body=@$1" --silent
  fi
}

comment="$RUNNER_TEMP/egs-comment.md"
{
  echo "<!-- egs $EGS_KEY $EGS_HEAD $GITHUB_RUN_ID ${EGS_DIGEST:-none} -->"
  cat "$EGS_FOLDER/plan.md"
  printf '\n<sub>For %s. The [run](%s) has the whole plan as a page.</sub>\n' \
    "$EGS_HEAD" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
} >"$comment"

if post "$comment"; then
  exit 0
fi
# The token of a pull request from a fork cannot write.
[ -n "$EGS_BASE" ] || fail "The comment could not be written. Give the job the permission pull-requests: write."
echo "::notice title=egs::The comment could not be written. The plan is in the job summary."
