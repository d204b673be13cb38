#!/bin/sh
# A Debian system in a directory, from the archive that this machine's apt uses. It takes root.
#
#     root.sh make DIRECTORY SUITE
#     root.sh enter DIRECTORY [HOST_PATH:INNER_PATH...] -- COMMAND...
#
# Inside, the source is at /src, read-only like the other paths. The user "tester" may use sudo.
# Every process and mount that the command makes ends with it.
set -eu

top=$(cd "$(dirname "$0")/../.." && pwd)
PATH=$PATH:/usr/sbin:/sbin

make_root() {
    # shellcheck disable=SC2016 # apt's own variable
    archive=$(apt-get indextargets --format '$(REPO_URI)' "Label: Debian" | head -n 1)
    echo "Making a root of Debian $1 in $root"
    rm -rf --one-file-system "$root"
    mkdir -p "$root/src"
    unshare --mount debootstrap --variant=minbase --include=sudo,make \
        "$1" "$root" "$archive" >"$root.log"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
    echo "tester ALL=(ALL) NOPASSWD: ALL" >"$root/etc/sudoers.d/tester"
    echo "127.0.0.1 localhost $(uname -n)" >"$root/etc/hosts"
    ln -sf /proc/self/mounts "$root/etc/mtab"
    chroot "$root" useradd --create-home tester
}

# pivot_root, because Linux allows no user namespace in a chroot.
enter() {
    mount --bind "$root" "$root"
    cd "$root"
    mount -t proc proc proc
    mount --rbind /sys sys
    mount -t tmpfs tmpfs run
    mount -t tmpfs -o mode=755 tmpfs dev
    cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/fuse /dev/fd \
        /dev/stdin /dev/stdout /dev/stderr /dev/loop-control dev
    for number in $(seq 0 63); do
        mknod "dev/loop$number" b 7 "$number"
    done
    chmod 666 dev/fuse
    mkdir -m 1777 dev/shm dev/pts
    mount -t devpts -o ptmxmode=666 devpts dev/pts
    ln -s pts/ptmx dev/ptmx
    cp -L /etc/resolv.conf etc
    set -- "$top:/src" "$@"
    while [ "$1" != -- ]; do
        mkdir -p "./${1##*:}"
        mount --bind -o ro "${1%:*}" "./${1##*:}"
        shift
    done
    shift
    pivot_root . mnt
    umount --lazy /mnt
    cd /src
    # This shell stays as PID 1, to reap orphans.
    env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"
}

[ $# -ge 3 ] || { echo "usage: $0 make DIRECTORY SUITE | enter DIRECTORY -- COMMAND..." >&2; exit 2; }
[ "$(id -u)" -eq 0 ] || exec sudo "$0" "$@"
[ "$1" = make ] || [ $$ -eq 1 ] || exec unshare --mount --pid --kill-child "$0" "$@"
action=$1 root=$(realpath -m "$2")
shift 2
case $action in
make) make_root "$@" ;;
*) enter "$@" ;;
esac
