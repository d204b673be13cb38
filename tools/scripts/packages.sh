#!/bin/sh
# Lists or installs the Debian packages of some groups in packages.txt that this machine lacks.
#
#     packages.sh missing|install GROUP...
#
# KDBFS_WITHOUT may name packages to do without.
set -eu

list=$(dirname "$0")/packages.txt

usage() {
    echo "usage: $0 missing|install GROUP..." >&2
    exit 2
}

wanted() {
    for group in "$@"; do
        grep -q "^$group " "$list" || { echo "$list has no group '$group'" >&2; exit 2; }
        sed -n "s/^$group  *//p" "$list"
    done
}

missing() {
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    for package in $packages; do
        case " ${KDBFS_WITHOUT-} " in *" $package "*) continue ;; esac
        printf '%s\n' "$present" | grep -qxF "$package" || echo "$package"
    done | xargs
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "There is no sudo. As root, run: apt-get install $lacking" >&2
        exit 1
    fi
}

[ $# -ge 2 ] || usage
action=$1
shift
packages=$(wanted "$@")

if ! command -v dpkg-query >/dev/null; then
    echo "This is not a Debian system. Its equivalents of these packages are needed:" >&2
    echo "$packages" | sed 's/^/    /' >&2
    exit 0
fi

lacking=$(missing)
case $action in
missing)
    echo "$lacking"
    ;;
install)
    [ -n "$lacking" ] || exit 0
    echo "Installing missing Debian packages: $lacking"
    # One unreachable repository should not stop packages that the others have.
    as_root apt-get -qq update || echo "apt-get update failed; trying the lists at hand" >&2
    # shellcheck disable=SC2086 # a list of words
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends $lacking
    ;;
*)
    usage
    ;;
esac
