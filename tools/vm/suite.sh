# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Sourced to fetch packages of a Debian suite that this machine does not follow.

debian_mirror()
{
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# use_suites DIR SUITE...: from here on apt sees only these suites, at the machine's own
# mirror, and nothing as installed. Its state is in DIR; the machine's sources stay as they are.
use_suites()
{
	local dir=$1 keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror suite

	[ -n "$(debian_mirror)" ] || apt_update
	mirror=$(debian_mirror)
	[ -n "$mirror" ] || die "$2 comes from a Debian mirror, and apt's sources name none"
	mkdir -p "$dir"/{lists/partial,empty}
	for suite in "${@:2}"; do
		echo "deb [signed-by=$keyring] $mirror $suite main"
	done >"$dir/sources.list"
	cat >"$dir/config" <<-EOF
		Dir::Etc::SourceList "$dir/sources.list";
		Dir::Etc::SourceParts "$dir/empty";
		Dir::State::Lists "$dir/lists";
		Dir::State::Status "/dev/null";
		Dir::Cache "$dir";
		APT::Sandbox::User "$(id -un)";
	EOF
	export APT_CONFIG=$dir/config
	apt-get -qq --error-on=any update ||
		die "cannot read $2 from Debian's mirror; is debian-archive-keyring up to date?"
}

# with_dependencies PACKAGE...: print what installing them on an empty system would bring.
with_dependencies()
{
	apt-get -s --no-install-recommends install "$@" |
		awk '$1 == "Inst" { print $2 "=" substr($3, 2) }'
}

# use_own_libraries ROOT DIR...: make the programs in each DIR run on ROOT's C library, which
# may be newer than the machine's.
use_own_libraries()
{
	local root=$1 lib=$1/usr/lib/x86_64-linux-gnu program

	find "${@:2}" -type f -executable ! -name '*.so*' | while read -r program; do
		printf '\177ELF' | cmp -s -n 4 - "$program" || continue
		mv "$program" "$program.elf"
		cat >"$program" <<-EOF
			#!/bin/sh
			PATH="$root/usr/bin:\$PATH" exec "$lib/ld-linux-x86-64.so.2" \\
				--library-path "$lib" --argv0 "\$0" "$program.elf" "\$@"
		EOF
		chmod +x "$program"
	done
}
