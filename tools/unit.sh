#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the unit tests and run them on this machine.
. "$(dirname "$0")/common.sh"

exec make -s -C "$TOP/selftests/unit" O="$TOP/build/unit" run
