#!/bin/sh
# Runs a command where loopback is the only network, so that SeaweedFS and Slurm can neither call
# out nor be reached. Every process and mount that the command makes ends with it, however it ends.
set -eu

if [ $$ -ne 1 ]; then
    user=
    [ "$(id -u)" -eq 0 ] || user=--map-root-user
    exec unshare $user --net --uts --mount --pid --kill-child --mount-proc "$0" "$@"
fi

# Our copy of somebody else's mount would keep its driver from exiting.
findmnt -rno TARGET -t fuse.kdbfs | while read -r point; do
    umount --lazy --no-canonicalize "$(printf '%b' "$point")" 2>/dev/null || true
done

# Slurm binds to the address of the host's name. It resolves that with AI_ADDRCONFIG, for which
# 127.0.0.1 alone does not count as having IPv4.
hostname localhost
PATH=$PATH:/usr/sbin:/sbin ip -batch - <<END
link set lo up
address add 127.0.0.2/8 dev lo
END

# This shell stays as PID 1, to reap orphans.
KDBFS_ISOLATED=1 "$@"
exit
