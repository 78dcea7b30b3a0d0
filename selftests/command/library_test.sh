#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(a_program_builds_with_pkg_config client)
# libsoftpt as a user gets it: installed, found by pkg-config, and with no checkout.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

# What "make install" has put under a DESTDIR, and the client's source.
ROOT=$(mktemp -d)
at_exit "rm -r $ROOT"
cp -r "$SELFTESTS"/library/. "$ROOT"
LIB=$ROOT/opt/softpt/lib
CLIENT=$ROOT/client

a_program_builds_with_pkg_config()
{
	local flags

	read -ra flags < <(PKG_CONFIG_SYSROOT_DIR=$ROOT PKG_CONFIG_LIBDIR=$LIB/pkgconfig \
		pkg-config --cflags --libs softpt)
	cc -Wall -Werror -o "$CLIENT" "$ROOT/client.c" "${flags[@]}" -lipt -Wl,-rpath,"$LIB"
	readelf -W -d -V "$CLIENT" > needs
	expect_match 'NEEDED.*\[libsoftpt\.so\.0\]' needs
	expect_match 'Name: SOFTPT_0\.1 ' needs
}

# client CASE [COMMAND...]: COMMAND starts it. Neither it nor the library may print.
client()
{
	[[ -e $CLIENT ]] || a_program_builds_with_pkg_config
	# It enables the event 150 times, and may wait for a cache each time.
	[[ $1 != ring ]] || may_step cold 300
	set_param engine "${ENGINE:-translate}"
	exits 0 "${@:2}" "$CLIENT" "$1"
	expect_eq "" "$(cat out err)" "the output"
}

an_unprivileged_user_can()
{
	chmod a+rx "$ROOT"
	set_sysctl perf_event_paranoid 2
	client "$1" "${NOBODY[@]}" prlimit --memlock=0
}

a_full_buffer_stalls_no_thread_whatever_the_module_says()
{
	set_param lossless 1
	client full_buffer_in_thread
}

a_missing_module_is_an_error()
{
	client no_module unshare --mount \
		sh -ec 'mount -t tmpfs none /sys/bus/event_source/devices; exec "$@"' -
}

the_header_the_symbols_and_the_man_page_agree()
{
	grep -oE '\<softpt_[a-z_]+\(' "$ROOT/opt/softpt/include/softpt/softpt.h" | tr -d '(' |
		sort -u > declared
	expect_ge "$(wc -l < declared)" 26 "functions"
	nm -D --defined-only "$LIB/libsoftpt.so" | awk '$2 != "A" { print $3 }' |
		sed 's/@@SOFTPT_[0-9.]*$//' | sort | diff declared -
	nm -g --defined-only "$ROOT/archive" | awk '$3 { print $3 }' | sort | diff declared -
	sed -nE 's/^\.BI .*\<(softpt_[a-z_]+)\(.*/\1/p' "$ROOT/opt/softpt/share/man/man3/libsoftpt.3" |
		sort | diff declared -
}

# The archive has the same objects as the shared library, without the C runtime's.
it_has_no_variables_and_cannot_print_or_exit()
{
	nm "$ROOT/archive" > symbols
	expect_match ' T softpt_trace_open$' symbols
	expect_no_match '^[0-9a-f]+ [^TtRr] ' symbols
	expect_no_match ' U _*(v?[fd]?printf(_chk)?|f?put[sc]|putchar|f?write|perror|syslog)$' symbols
	expect_no_match ' U _*(std(out|err)|v?(err|warn)x?|error|exit|abort|assert_fail)$' symbols
	expect_no_match ' U (sigaction|signal|atexit|setenv|setrlimit)$' symbols
}

check a_program_builds_with_pkg_config
check_engines client count
check_engines client trace
for name in full_buffer ring snapshot conversion other_versions mistakes gap_in_count \
	gap_in_trace gap_with_no_record too_many_counters other_threads; do
	check client "$name"
done
check client other_user setpriv --bounding-set=-sys_ptrace
check an_unprivileged_user_can count
check an_unprivileged_user_can trace
check a_full_buffer_stalls_no_thread_whatever_the_module_says
check a_missing_module_is_an_error
check the_header_the_symbols_and_the_man_page_agree
check it_has_no_variables_and_cannot_print_or_exit
finish
