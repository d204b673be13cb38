#!/bin/sh
# Runs a command where loopback is the only network, so that SeaweedFS can neither call out nor be
# reached. Every process and mount that the command makes ends with it, however it ends.
set -eu

user=
[ "$(id -u)" -eq 0 ] || user=--map-root-user

export KDBFS_ISOLATED=1
# shellcheck disable=SC2016 # for the inner shell, which stays as PID 1 to reap orphans
exec unshare $user --net --mount --pid --kill-child --mount-proc \
    sh -ec 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up; "$@"; exit' sh "$@"
