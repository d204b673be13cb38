#!/bin/bash
# Stands where MIOpen looks for its compiler. It counts each call in $STANDIN_EVENTS, and runs
# unstable's clang in unstable's /usr. That takes seconds, so an output is kept,
# and reused for the same sources and options, unless $STANDIN_ALWAYS_COMPILES is set.
set -eu
state=/run/kdbfs-miopen
# shellcheck source=/dev/null
. "$state/debian/facts.sh"

[ -z "${STANDIN_EVENTS:-}" ] || printf '%s\n' "$*" >>"$STANDIN_EVENTS/compilations"

words=()
while [ $# -gt 0 ]; do
    case "$1 ${2:-}" in
    '-isystem /usr/include') shift ;; # it would come before libstdc++'s headers, and break them
    '-o '*) output=$2 && shift ;;
    *) words+=("$1") ;;
    esac
    shift
done

key=$({ printf '%s\n' "${words[@]}" && find . -type f -exec md5sum {} + | sort; } | md5sum)
kept=$state/debian/outputs/${key%% *}
if [ -s "$kept" ] && [ -z "${STANDIN_ALWAYS_COMPILES:-}" ]; then
    exec cp "$kept" "$output"
fi
# shellcheck disable=SC2154 # facts.sh sets it
env -i PATH=/usr/bin bwrap --ro-bind "$state/debian/root/usr" /usr --symlink usr/lib /lib \
    --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --bind . /tmp/work \
    --chdir /tmp/work "$compiler" "${words[@]}" -o output
install -m 644 output "$kept.$$"
mv "$kept.$$" "$kept"
mv output "$output"
