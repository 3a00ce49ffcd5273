# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# What the scripts in this directory share.

set -euo pipefail

TOP=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
PATH=$PATH:/usr/sbin:/sbin
# Outside the checkout, so that every clone shares what is slow to fetch.
# shellcheck disable=SC2034
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/bidcollect-tests

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# packages ARCH GROUP...: prints the packages of the groups, one a line.
packages() {
	local arch=$1 group found
	shift
	for group; do
		found=$(sed -En "s/^$group(:$arch)?\s+//p" "$TOP/scripts/packages")
		[[ $found ]] || die "scripts/packages has no group '$group'"
		tr ' ' '\n' <<<"$found"
	done | sort -u
}
