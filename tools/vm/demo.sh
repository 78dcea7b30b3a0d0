#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What "make demo" runs in the guest: trace a real program with stock perf.
set -eu

show()
{
	echo "\$ $*"
	eval "$*"
}

cd /tmp
show uname -r
show perf record -B --no-bpf-event -e intel_pt//u -- ls /usr
show "perf script --call-trace -F -comm,-tid,-cpu | grep -m 1 -A 30 __libc_start_main"
