#!/bin/sh
# Takes claimform's place in a task. It prints every task that has run on the object's volume, and
# then fails if FAIL names this task, or runs until it is stopped if HOLD does.
set -eu
trap 'echo stopped; exit 143' TERM
[ "$*" = "wrapper task" ]
command -v tofu
: >"${TMPDIR:-/tmp}/writable"
echo "$TFO_GENERATION $TFO_TASK" >>"$TFO_ROOT_PATH/journal"
cat "$TFO_ROOT_PATH/journal"
[ "$TFO_TASK" != "${FAIL:-}" ]
if [ "$TFO_TASK" = "${HOLD:-}" ]; then
    sleep 600 &
    echo holding
    wait
fi
