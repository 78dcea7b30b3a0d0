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

build()
{
	local src=$1/build lost

	"$TOP/tools/deps.sh" debug
	"$TOP/tools/ksource.sh" whole "$src"
	unset MAKEFLAGS W V
	make -s -C "$src" KCONFIG_ALLCONFIG="$config" allnoconfig
	if lost=$(options | grep -vFxf "$src/.config"); then
		die "this kernel source does not accept these lines of $config:"$'\n'"$lost"
	fi
	say "building the debug kernel; this takes about 15 CPU-minutes, once"
	make -s -C "$src" -j"${JOBS:-$(nproc)}" vmlinux modules_prepare
	# The only modules would be KVM's, which no guest loads.
	cp "$src/vmlinux.symvers" "$src/Module.symvers"
	ln -s build/vmlinux "$1/vmlinux"
	mkdir "$1/boot"
}

cached "kernel-debug-$(options | sha256sum | cut -c 1-8)" build
