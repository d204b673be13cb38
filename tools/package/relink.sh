#!/bin/sh
# Links the static kdb and kdbfs from the objects and libraries beside this script. The released
# programs were made by it, and on the same system it gives the same bytes.
#
#     relink.sh OUTPUT_DIRECTORY [COMPILER_OPTIONS...]
#
# For another libfuse, replace lib/libfuse3.a. glibc is that of the compiler, CC or cc, and the
# option --sysroot=DIR chooses another.
set -eu
export LC_ALL=C

[ $# -ge 1 ] || { echo "usage: $0 OUTPUT_DIRECTORY [COMPILER_OPTIONS...]" >&2; exit 2; }
kit=$(dirname "$0") out=$1
shift
mkdir -p "$out"

# libfuse and SQLite can load modules, which kdbfs never asks them to. With their dlopen out of the
# way, a warning means a call that would load the host's libraries, and could crash there.
for program in kdb kdbfs; do
    ${CC:-cc} -static-pie -pthread -s -o "$out/$program" "$kit/$program.o" \
        -Wl,--start-group "$kit"/lib/*.a -Wl,--end-group -lm -ldl \
        -Wl,--wrap=dlopen,--defsym=__wrap_dlopen=abort,--undefined=abort \
        -Wl,--fatal-warnings,--gc-sections,-z,relro,-z,now "$@"
done
