#!/bin/sh
# The second half of `make deb`: turns the files installed in WORK/debian/tmp into a package in OUT.
#
#     SOURCE_DATE_EPOCH=SECONDS deb.sh VERSION WORK OUT
set -eu
umask 022

[ $# -eq 3 ] || { echo "usage: $0 VERSION WORK OUT" >&2; exit 2; }
version=$1 work=$2 out=$3
top=$(cd "$(dirname "$0")/../.." && pwd)
root=debian/tmp
doc=$root/usr/share/doc/kdbfs

cd "$work"
cp "$top/tools/package/control" debian/control
cat >debian/changelog <<END
kdbfs ($version) unstable; urgency=medium

  * Version $version. The git log has its changes.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END

install -m 644 -t $doc debian/changelog
mv $doc/LICENSE $doc/copyright
cat "$top/tools/package/copyright" >>$doc/copyright
gzip -9n $doc/changelog $root/usr/share/man/man?/*

set -- $root/usr/bin/* $root/usr/lib/kdbfs/*.so
strip --strip-unneeded --remove-section=.comment --remove-section=.note "$@"
mkdir $root/DEBIAN
dpkg-shlibdeps "$@"

# Code of these is compiled in, so no shared library speaks for them.
built_using=$(dpkg-query -W -f '${source:Package} (= ${source:Version})\n' \
    libmd-dev libxxhash-dev | sort -u | paste -sd,)
dpkg-gencontrol -Vkdbfs:Built-Using="$built_using"
(cd $root && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
dpkg-deb --root-owner-group --build $root "$out"
