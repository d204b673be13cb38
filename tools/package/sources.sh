#!/bin/sh
# Fetches Debian source packages into a directory, from the archives that this machine's apt uses.
#
#     sources.sh DIRECTORY NAME=VERSION...
set -eu

[ $# -ge 2 ] || { echo "usage: $0 DIRECTORY NAME=VERSION..." >&2; exit 2; }
mkdir -p "$1"
cd "$1"
shift

# apt gets lists of its own, since the machine's may have no sources in them.
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/none"
# shellcheck disable=SC2016 # apt's own variables
apt-get indextargets --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' | sort -u |
    sed 's|^|deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] |' \
        >"$state/sources.list"
apt_get() {
    apt-get -qq -oAPT::Sandbox::User=root -oDir::State::lists="$state/lists" -oDir::Cache="$state" \
        -oDir::Etc::sourcelist="$state/sources.list" -oDir::Etc::sourceparts="$state/none" "$@"
}
apt_get update
apt_get source --download-only "$@" || {
    echo "The archive keeps only current versions. Upgrade this machine, and start again." >&2
    exit 1
}
