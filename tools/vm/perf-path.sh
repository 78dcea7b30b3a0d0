#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Print the path of the perf binary. Ubuntu's /usr/bin/perf is a script that
# insists on the running kernel's own build, which a guest does not have.

if [ "$(head -c 2 /usr/bin/perf)" = '#!' ]; then
	find /usr/lib/linux-*tools* -name perf -type f | sort -V | tail -n 1
else
	echo /usr/bin/perf
fi
