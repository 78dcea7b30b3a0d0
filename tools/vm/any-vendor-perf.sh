#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A guest's "perf" where it has the host's CPU, and stock perf would not record PT on that.
# It preloads what "softpt perf" does.

case ${LD_PRELOAD-} in
*perf-vendor.so*) ;;
*) export LD_PRELOAD="/run/vm/perf-vendor.so${LD_PRELOAD:+:$LD_PRELOAD}" ;;
esac
exec /run/vm/perf "$@"
