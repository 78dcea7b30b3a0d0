#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch from the distribution's kernel source package, and print the directory.
#   ksource.sh              kselftest, checkpatch, and the selftests that we run
#   ksource.sh perf-tests   the shell tests that match the installed perf
#   ksource.sh whole DIR    all of the source, into DIR
set -euo pipefail
. "$(dirname "$0")/common.sh"

series=6.12

source_package()
{
	local name

	name=$(newest_package "linux-source-${series//./\\.}(\.0)?")
	echo "${name:-$(newest_package 'linux-source-[0-9.]+')}"
}

# extract DIR [PATH]...
extract()
{
	local dir=$1 paths=("${@:2}")

	[ -n "$(source_package)" ] || apt_update
	[ -n "$(source_package)" ] || die "apt offers no linux-source package; check its sources"
	unpack "$dir/deb" "$(source_package)"
	tar -C "$dir" --strip-components=1 --no-same-owner --wildcards --no-wildcards-match-slash \
		-xf "$(find "$dir/deb" -type f -name 'linux-source-*.tar.*')" "${paths[@]/#/*/}"
	rm -r "$dir/deb"
}

pieces()
{
	extract "$1" scripts tools/include tools/arch/x86 \
		arch/x86/include/asm/desc_defs.h \
		tools/testing/selftests/{'*.h','*.mk','*.sh',kselftest,x86,rseq,exec} \
		tools/testing/selftests/mm/{'pkey*',protection_keys.c}
}

perf_tests()
{
	extract "$1" tools/perf/{tests/shell,util/jitdump.h}
}

case ${1-} in
'')
	cached selftests pieces
	;;
perf-tests)
	series=$("$("$TOP/tools/vm/perf-path.sh")" --version | grep -Eo '[0-9]+\.[0-9]+' | head -n 1)
	cached "perf-tests-$series" perf_tests | sed 's|$|/tools/perf/tests/shell|'
	;;
whole)
	extract "$2"
	;;
*)
	die "usage: ksource.sh [perf-tests | whole DIR]"
	;;
esac
