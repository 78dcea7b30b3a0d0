#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What "make demo" runs in the guest: trace a real program with stock perf.
set -eu

show()
{
	echo "\$ $*"
	eval "$*"
}

# Keeps the dynamic linker out of the part that is shown.
export LD_BIND_NOW=1
cd /tmp
show uname -r
# Stock perf records PT only on an Intel CPU.
grep -q GenuineIntel /proc/cpuinfo && perf=perf || perf='softpt perf'
show "$perf" record -B --no-bpf-event -e intel_pt//u -- ls -C /usr
show "perf script --call-trace -F -comm,-tid,-cpu,-dso | grep -m 1 -A 24 opendir"
