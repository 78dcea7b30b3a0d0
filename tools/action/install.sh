#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds, installs and loads softpt on a Debian or Ubuntu runner, unless an earlier step has.
set -euo pipefail

top=$(dirname "$0")/../..

if ! command -v softpt > /dev/null || [[ ! -d /sys/module/softpt ]]; then
	sudo apt-get update
	sudo apt-get install -y make "linux-headers-$(uname -r)"
	make -C "$top" module tools
	sudo make -C "$top" install
	sudo modprobe softpt
	sudo sysctl kernel.perf_event_paranoid=2
fi
# The self-test shows that counts are exact on this runner's CPU.
softpt doctor
