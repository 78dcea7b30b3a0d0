# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Sourced by the scripts that set up, build and test softpt.

# Without this, "set -e" would not hold in $(cached ...).
shopt -s inherit_errexit

TOP=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/softpt
PATH=$PATH:/usr/sbin:/sbin

say()
{
	echo "softpt: $*" >&2
}

die()
{
	say "$@"
	exit 1
}

as_root()
{
	if [ "$(id -u)" = 0 ]; then
		"$@"
	else
		command -v sudo >/dev/null || die "run this as root, or install sudo: $*"
		sudo "$@"
	fi
}

# The project's files under the current directory, committed or not.
source_files()
{
	find . \( -name .git -o -path ./build -o -name 'perf.data*' \) -prune -o \
		-type f -printf '%P\n' | sort
}

# locked NAME COMMAND...: several checkouts may use the cache at once.
locked()
{
	mkdir -p "$CACHE/locks"
	(
		flock 9
		"${@:2}" 9>&-
	) 9>"$CACHE/locks/$1"
}

apt_update()
{
	command -v apt-get >/dev/null ||
		die "this needs apt (Debian or Ubuntu); elsewhere, build with: make KDIR=..."
	# One broken third-party source is no reason to stop.
	locked apt as_root apt-get -qq update >&2 || say "apt-get update failed; going on"
}

# qemu_at_least VERSION QEMU
qemu_at_least()
{
	{ echo "$1"; "$2" --version | sed -En '1s/.*version ([0-9.]+).*/\1/p'; } | sort -VC
}

# newest_package REGEX: the matching package name with the highest version in it.
newest_package()
{
	apt-cache pkgnames linux- | { grep -Ex "$1" || true; } | sort -V | tail -n 1
}

# unpack DIR PACKAGE...: the packages' files, without installing them.
unpack()
{
	local dir=$1 deb

	say "downloading ${*:2:3}${5:+ and $(($# - 4)) more}"
	mkdir -p "$dir/debs"
	(
		cd "$dir/debs" || exit
		set -- apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}"
		"$@" || { apt_update && "$@"; }
	) >&2 || die "cannot download ${*:2}; check apt's sources"
	for deb in "$dir"/debs/*.deb; do
		dpkg-deb -x "$deb" "$dir"
	done
	rm -r "$dir/debs"
}

fill_cache()
{
	[ ! -e "$1/.complete" ] || return 0
	rm -rf "$1"
	mkdir -p "$1"
	# shellcheck disable=SC2064
	trap "rm -rf ${1@Q}" EXIT
	"$2" "$1" >&2
	touch "$1/.complete"
	trap - EXIT
}

# cached NAME FUNCTION: call FUNCTION DIR once to fill the cache entry, and print DIR.
cached()
{
	[ -e "$CACHE/$1/.complete" ] || locked "$1" fill_cache "$CACHE/$1" "$2"
	echo "$CACHE/$1"
}
