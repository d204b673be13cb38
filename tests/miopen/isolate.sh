#!/bin/sh
# Runs a command in a private mount namespace, where MIOpen finds its compiler in /usr/bin.
#
#     isolate.sh DIRECTORY COMMAND...
#
# unpack.py made DIRECTORY. Every process and mount that the command makes ends with it.
set -eu

if [ $$ -ne 1 ]; then
    user=
    [ "$(id -u)" -eq 0 ] || user=--map-root-user
    exec unshare $user --mount --pid --kill-child --mount-proc "$0" "$@"
fi

# Our copy of somebody else's mount would keep its driver from exiting.
findmnt -rno TARGET -t fuse.kdbfs | while read -r point; do
    umount -l "$(printf '%b' "$point")" 2>/dev/null || true
done

state=/run/kdbfs-miopen
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p $state/debian $state/bin
mount --bind "$1" $state/debian
mkdir -p $state/debian/outputs
chmod 777 $state/debian/outputs
# shellcheck source=/dev/null
. "$1/facts.sh"
# shellcheck disable=SC2154 # facts.sh sets it
cp "$(dirname "$0")/compiler.sh" "$state/bin/$(basename "$compiler")"
mount -t overlay -o lowerdir=$state/bin:/usr/bin overlay /usr/bin
shift

# This shell stays as PID 1, to reap orphans.
"$@"
exit
