#!/bin/bash
# Runs the task in this folder, and leaves its log and its result: the exit status, and a line that says why.
set -u
cd -P "${0%/*}" || exit
exec >>log 2>&1 </dev/null
rm -f reason
# shellcheck disable=SC2016 # for the inner shell
bash -c 'source ./settings && source ./lib.sh && source "./$SCRIPT"'
status=$?
{ echo "$status" && { cat reason 2>/dev/null || echo; }; } >result.part
sync -f .
mv result.part result
rm -rf payload
systemctl --quiet --no-reload disable metalman-task.service
