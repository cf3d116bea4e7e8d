# shellcheck shell=bash
# What the action's steps share. Inputs arrive in variables, and are never read as shell.
set -euo pipefail

fail() {
  echo "::error title=egs::$1" >&2
  exit 1
}

output() {
  echo "$1=$2" >>"$GITHUB_OUTPUT"
}

digest() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

# Fills `flags` from the inputs. xargs splits at spaces and honours quotes, and expands nothing.
read_flags() {
  local word words="$RUNNER_TEMP/egs-words"
  flags=()
  [ -z "$EGS_CONFIG" ] || flags+=("--file=$EGS_CONFIG")
  printf '%s' "$EGS_ARGS" | xargs printf '%s\0' >"$words" || fail "The input args has an unclosed quote."
  while IFS= read -r -d '' word; do
    [ -z "$word" ] || flags+=("$word")
  done <"$words"
}

# Runs egs with its output in the log and in the file $1, and sets `status`. That output quotes configs and clusters, so
# the runner is told to read no command in it, and the annotations follow.
# shellcheck disable=SC2034
run_egs() {
  local log=$1 resume="egs-$RANDOM$RANDOM$RANDOM$RANDOM" annotations="$RUNNER_TEMP/egs-annotations"
  shift
  : >"$annotations"
  echo "::stop-commands::$resume"
  status=0
  EGS_ANNOTATIONS_FILE=$annotations egs "$@" ${flags[@]+"${flags[@]}"} 2>&1 | tee "$log" || status=$?
  echo "::$resume::"
  cat "$annotations"
}

# The end of a log, as Markdown. No text can end an indented block.
quoted() {
  tail -n 60 "$1" | tr -d '\r' | cut -c 1-500 | sed 's/^/    /'
}

# The path is within this repository. gh chooses its variable by the host.
api() {
  GH_TOKEN=$EGS_TOKEN GH_ENTERPRISE_TOKEN=$EGS_TOKEN gh api "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/$1" "${@:2}"
}

# The id and the first line of this stack's comment on the pull request $1, if it has one.
our_comment() {
  EGS_MARK="<!-- egs $EGS_KEY " api "issues/$1/comments?per_page=100" --paginate --jq \
    '.[] | select(.user.login == env.EGS_AUTHOR and (.body | startswith(env.EGS_MARK))) | "\(.id) \(.body | split("\n")[0])"' |
    tail -n 1
}
