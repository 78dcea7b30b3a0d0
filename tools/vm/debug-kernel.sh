#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the kernel of debug.config from the distribution's source, once for each
# version of that file, and print its directory. kernel.sh describes the layout.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

config=$TOP/tools/vm/debug.config

options()
{
	grep '^CONFIG_' "$config"
}

fetch()
{
	"$TOP/tools/ksource.sh" whole "$1/build"
	ln -s build/vmlinux "$1/vmlinux"
	mkdir "$1/boot"
}

# The tree is kept, so an interrupted build or a changed option does not start over.
build()
{
	local src=$1/build lost

	! options | cmp -s - "$1/options" || return 0
	rm -f "$1/options"
	"$TOP/tools/deps.sh" debug
	unset MAKEFLAGS KCFLAGS W V
	make -s -C "$src" KCONFIG_ALLCONFIG="$config" allnoconfig
	if lost=$(options | grep -vFxf "$src/.config"); then
		die "this kernel source does not accept these lines of $config:"$'\n'"$lost"
	fi
	say "building the debug kernel; the first time, this takes about 15 CPU-minutes"
	make -s -C "$src" -j"${JOBS:-$(nproc)}" vmlinux modules_prepare
	# The only modules would be KVM's, which no guest loads.
	cp "$src/vmlinux.symvers" "$src/Module.symvers"
	options >"$1/options"
}

dir=$(cached kernel-debug fetch)
locked kernel-debug build "$dir" >&2
echo "$dir"
