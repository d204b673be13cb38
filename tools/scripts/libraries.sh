#!/bin/sh
# The libraries that the build needs, on any distribution.
#
#     libraries.sh modules            prints their names for pkg-config
#     libraries.sh check CPPFLAGS...  names each one that is missing or too old; reads CC and CXX
set -u

# pkg-config's module or a header; the oldest version; the package in Debian; the one in RHEL.
libraries() {
    msgpack='msgpack-c' # from version 6
    pkg-config --exists $msgpack 2>/dev/null || msgpack=msgpack
    cat <<END
fuse3     3.10  libfuse3-dev    fuse3-devel
sqlite3   3.26  libsqlite3-dev  sqlite-devel
libzstd   1.4   libzstd-dev     libzstd-devel
zlib      -     zlib1g-dev      zlib-devel
liblzma   -     liblzma-dev     xz-devel
libmd     -     libmd-dev       libmd-devel
jansson   -     libjansson-dev  jansson-devel
$msgpack  -     libmsgpack-dev  msgpack-devel
bzlib.h   -     libbz2-dev      bzip2-devel
xxhash.h  0.8   libxxhash-dev   xxhash-devel
END
}

has_program() {
    command -v "${1%% *}" >/dev/null
}

# shellcheck disable=SC2086 # CC is a list of words
has_header() {
    header=$1
    shift
    printf '#include <%s>\n#if defined XXH_VERSION_NUMBER && XXH_VERSION_NUMBER < 800\n%s\n' \
        "$header" '#error too old
#endif' | $CC "$@" -E -x c - >/dev/null 2>&1
}

lack() {
    printf '  %-30s %-16s %s\n' "$@"
}

list_missing() {
    has_program "$CC" || lack "$CC, a C compiler" gcc gcc
    has_program "$CXX" || lack "$CXX, a C++ compiler" g++ gcc-c++
    has_program pkg-config || lack pkg-config pkgconf pkgconf-pkg-config
    libraries | while read -r name oldest debian rhel; do
        wanted=$name found=
        [ "$oldest" = - ] && oldest=0 || wanted="$name >= $oldest"
        case $name in
        *.h) has_header "$name" "$@" && continue ;;
        *)
            pkg-config --atleast-version="$oldest" "$name" 2>/dev/null && continue
            found=$(pkg-config --modversion "$name" 2>/dev/null)
            ;;
        esac
        lack "$wanted${found:+, not $found}" "$debian" "$rhel"
    done
}

case ${1-} in
modules)
    libraries | sed '/^[a-z]*\.h /d; s/ .*//'
    ;;
check)
    shift
    missing=$(list_missing "$@")
    [ -n "$missing" ] || exit 0
    {
        echo "kdbfs cannot be built, because these are missing:"
        lack "" "Debian, Ubuntu" "RHEL, Fedora"
        echo "$missing"
        echo "On Debian and Ubuntu, 'make deps' installs them."
    } >&2
    exit 1
    ;;
*)
    echo "usage: $0 modules | check CPPFLAGS..." >&2
    exit 2
    ;;
esac
