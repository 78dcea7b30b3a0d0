#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# check.sh [CHECK]...: run the static checks, or the named ones, and print TAP.
# check.sh checkpatch|shellcheck|flake8|mypy FILE...: check only those files.
set -euo pipefail
. "$(dirname "$0")/common.sh"

checks=(spdx checkpatch shellcheck flake8 mypy sparse layers docs)
out=$TOP/build/check
files=()
cd "$TOP"

# W=1e is Kbuild's W=1 with warnings as errors. .ci/run builds the guest's module like that, and
# then no second build is needed.
if [ "${W-}" = 1e ]; then
	module=$TOP/build/${KERNEL:-newest}
else
	module=$out/module
	export W=1e KCFLAGS=-g0
fi
export KDOC_WERROR=1

# sources REGEX
sources()
{
	if [ ${#files[@]} -gt 0 ]; then
		printf '%s\n' "${files[@]}"
	else
		source_files
	fi | grep -E "$1"
}

# scripts EXTENSION INTERPRETER: by their names, or else their first lines.
# shellcheck disable=SC2016
scripts()
{
	sources . | xargs awk -v name="[.]$1\$" -v line="^#!.*[/ ]$2( |\$)" \
		'FILENAME ~ name || $0 ~ line { print FILENAME } { nextfile }'
}

check_spdx()
{
	! sources '\.(c|cc|h|S|sh|py|go|lua|rst|mk|yml)$|Makefile$|Kbuild$' |
		xargs grep -L SPDX-License-Identifier | grep .
}

checkpatch()
{
	xargs -r -P "$(nproc)" -n 4 "$(tools/ksource.sh)/scripts/checkpatch.pl" \
		--no-tree --terse --no-summary --show-types --file "$@"
}

check_checkpatch()
{
	local user='^(selftests/|tools/|driver/core/portable\.h)' status=0 all
	local compat='^driver/compat(\.h$|/)' shrinker='^driver/mm/process/shrinker\.c$'
	# These checks recommend macros and functions that only the kernel has.
	local ignore=PREFER_DEFINED_ATTRIBUTE_MACRO,PREFER_FALLTHROUGH,VOLATILE,STRCPY,STRNCPY
	# A program may well expect ENOSYS.
	ignore+=,ENOSYS

	all=$(sources '\.[ch]$')
	sed -E "\,$user|$compat|$shrinker,d" <<<"$all" | checkpatch || status=1
	# Reclaim may not wait for another process, and has no other way to let it run.
	sed -E "\,$shrinker,!d" <<<"$all" | checkpatch --ignore YIELD || status=1
	# These files know the kernel's version and its entry code.
	sed -E "\,$compat,!d" <<<"$all" |
		checkpatch --ignore LINUX_VERSION_CODE,CONSTANT_COMPARISON,ENOSYS || status=1
	sed -E "\,$user,!d" <<<"$all" | checkpatch --ignore "$ignore" || status=1
	return "$status"
}

# SC2317 takes functions that are called by name, as test cases are, for dead code.
check_shellcheck()
{
	scripts '(sh|bash)' '(ba)?sh' | cat - <(sources '^dkms\.conf$') |
		xargs -r shellcheck -x -P SCRIPTDIR:selftests -e SC2317 -f gcc
}

# Files that predate flake8 and mypy here are exempt.
checked_python()
{
	scripts py 'python3?' | sed -E -e '\,^Documentation/conf\.py$,d' \
		-e '\,^selftests/progs/(judge_by_ftrace|read_callgrind|read_report)\.py$,d' \
		-e '\,^tools/bench/(bench|decoding|report|tools|workloads|workloads/mix)\.py$,d'
}

check_flake8()
{
	checked_python | xargs -r flake8 --max-line-length 100
}

# One at a time, since two directories may have a module of the same name.
check_mypy()
{
	checked_python | sed '\,^selftests/,d' | xargs -r -n 1 mypy --strict --no-error-summary \
		--follow-imports silent --allow-untyped-calls --cache-dir "$out/mypy"
}

build_module()
{
	local kernel

	kernel=$(tools/vm/kernel.sh "${KERNEL:-newest}") &&
		tools/module.sh "$kernel/build" "$module" "$@"
}

build_test_modules()
{
	local kernel

	kernel=$(tools/vm/kernel.sh "${KERNEL:-newest}") &&
		selftests/modules/build.sh "$kernel/build" "$module/test-modules" "$@"
}

# A file that Kbuild does not name would escape sparse.
all_of_driver_is_built()
{
	local file status=0

	for file in $(sources '^driver/.*\.c$'); do
		grep -qF "${file%.c}.o" "$module/softpt.mod" && continue
		echo "$file is not in the module"
		status=1
	done
	return "$status"
}

# Warnings in the kernel's own headers are not ours to fix, so look at where they are.
check_sparse()
{
	local log ours="^($module/)?(driver/|test-modules/|softpt_test_)"

	if ! log=$({ build_module C=2 && build_test_modules C=2; } 2>&1); then
		echo "$log"
		return 1
	fi
	! grep -E "$ours.*(warning|error):|sparse.*not available" <<<"$log" && all_of_driver_is_built
}

# softpt.mod lists the module's object files, without any that an older build has left.
check_layers()
{
	build_module && (cd "$module/driver" &&
		grep -Eo '[^ ]+' ../softpt.mod | sed -E 's,^(.*/)?driver/,,' |
		xargs "$TOP/tools/layers.sh")
}

check_docs()
{
	/usr/bin/python3 -m sphinx -q -W --keep-going -E -b html Documentation "$TOP/build/html"
}

if [ -f "${2-}" ]; then
	files=("${@:2}")
	set -- "$1"
fi
[ $# -gt 0 ] || set -- "${checks[@]}"
for check; do
	[[ " ${checks[*]} " == *" $check "* ]] || die "no check $check; there are: ${checks[*]}"
done

echo "1..$#"
n=0 status=0
for check; do
	n=$((n + 1))
	if "check_$check"; then
		echo "ok $n $check"
	else
		echo "not ok $n $check"
		status=1
	fi
done
exit $status
