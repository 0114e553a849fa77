#!/usr/bin/env bash
# Previews the manifests that have changed since the commit BASE, and prints one Markdown comment.
# Its exit status is that of `claimform plan`. COMMIT may name the commit to mention, if HEAD is a merge.
#
#   preview.sh BASE DIRECTORY...
set -euo pipefail

base=$1
shift
patterns=()
for directory in "$@"; do
  patterns+=("$directory/*.yaml" "$directory/*.yml" "$directory/*.json")
done
patterns+=(':!*/kustomization.yaml' ':!*/test.yaml')

list=$(mktemp)
trap 'rm -f "$list"' EXIT
git diff -z --name-only --no-renames --diff-filter=d "$base" HEAD -- "${patterns[@]}" >"$list"
mapfile -d '' changed <"$list"
git diff --unified=0 --find-renames "$base" HEAD -- "${patterns[@]}" >"$list"

status=0
comment="No manifest is new or changed."
if ((${#changed[@]})); then
  # The `./` keeps a file's name from being read as a flag.
  comment=$(claimform plan --output markdown --filename "${changed[@]/#/./}") || status=$?
fi
if [[ $comment != "<!-- claimform plan -->"* ]]; then
  printf '<!-- claimform plan -->\n### claimform plan\n\n'
fi
printf '%s\n' "${comment:-"**The preview failed.** The job's log says why."}"
if grep -qE '^-.*\b(kind|name|namespace)"?:' "$list"; then
  printf '\n**This change may delete or rename a claim, which is not previewed.** '
  printf 'That can destroy its infrastructure.\n'
fi
printf '\nThis is for the commit %s.\n' "${COMMIT:-$(git rev-parse HEAD)}"
exit "$status"
