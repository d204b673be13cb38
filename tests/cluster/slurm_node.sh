#!/bin/sh
# Turns a sandbox into a compute node: a root with /shared, a /tmp of its own, and Slurm in /usr.
#
#     slurm_node.sh SANDBOX_TOP UNPACKED_SLURM
set -eu

top=$1
root=/run/root
mkdir $root
mount -t tmpfs -o mode=755 tmpfs $root
for path in /bin /sbin /lib*; do
    cp -P "$path" $root
done
cd $root
mkdir -p usr dev etc opt proc run shared sys ".$top" var/tmp old
chmod 1777 tmp var/tmp
mount -t overlay -o "lowerdir=$2/usr:/usr" overlay usr
for path in /dev /etc /opt /proc /usr/local/bin "$top"; do
    mount --rbind "$path" ".$path"
done
mount --bind /run run
mount --bind "$top/shared" shared
pivot_root . old
umount --lazy /old
