#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# nested.sh COMMAND: run.sh for ACCEL=nested. An emulated guest loads KVM and runs run.sh
# again, so that COMMAND meets KVM's clock and debug traps on a host that has no KVM.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

[ -n "$1" ] || die "ACCEL=nested has no shell; use make run CMD='...'"
[ "$KERNEL" != debug ] || die "ACCEL=nested needs KVM's modules, which KERNEL=debug lacks"

# The outer guest can write only in the checkout.
mkdir -p "$TOP/build/$KERNEL"
inner_log=$(mktemp "$TOP/build/$KERNEL/console.XXXXXX")
trap 'mv "$inner_log" "$LOG"' EXIT

# Of the two vendors, TCG emulates only AMD's virtualization, and that without XSAVE's part in it.
inner=(env ACCEL=kvm ICOUNT='' "APPEND=noxsave ${APPEND-}" "LOG=$inner_log")
inner+=("XDG_CACHE_HOME=${CACHE%/*}" "CPUS=${CPUS:-1}" "CLOCK=${CLOCK:-kvm}")
for name in KERNEL MODEL MEM LOAD MODARGS TIMEOUT; do
	inner+=("$name=${!name-}")
done
inner+=("$TOP/tools/vm/run.sh" "$1")

# The outer guest is not under test, so it boots with the fastest settings.
mem=$(numfmt --from=iec "$(sed -E 's/[0-9]$/&M/' <<<"${MEM^^}")")
ACCEL=tcg CPU=amd MODEL='' CLOCK=tsc CPUS=1 MEM=$(((mem >> 20) + 1024))M LOAD=0 \
	LOG=${LOG%.log}-outer.log APPEND='mitigations=off nokaslr' \
	TIMEOUT=$((TIMEOUT ? TIMEOUT + 600 : 0)) \
	"$TOP/tools/vm/run.sh" "modprobe -d \"\$SOFTPT_KERNEL/root\" kvm_amd && ${inner[*]@Q}"
