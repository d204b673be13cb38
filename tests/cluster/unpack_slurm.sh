#!/bin/sh
# Unpacks Debian's Slurm and MUNGE into a directory. Installing them would enable their daemons.
#
#     unpack_slurm.sh DIRECTORY
set -eu

packages="slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge"
work=$1.partial
rm -rf "$work"
mkdir -p "$work"

echo "Unpacking Debian's Slurm into $1"
# shellcheck disable=SC2086 # lists of words
(
    cd "$work"
    steps=$(apt-get install --simulate --no-install-recommends $packages)
    wanted=$({ printf '%s\n' $packages; echo "$steps" | awk '$1 == "Inst" { print $2 }'; } | sort -u)
    apt-get -qq -o APT::Sandbox::User=root download $wanted
    for deb in *.deb; do
        dpkg-deb -x "$deb" root
    done
    # The links that update-alternatives would make.
    for program in root/usr/*bin/*-wlm; do
        ln -s "${program##*/}" "${program%-wlm}"
    done
)
mv "$work/root" "$1"
rm -r "$work"
