#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# check.sh [CHECK]...: run the static checks, or the named ones, and print TAP.
# check.sh checkpatch|shellcheck FILE...: check only those files.
set -euo pipefail
. "$(dirname "$0")/common.sh"

checks=(spdx checkpatch shellcheck sparse layers docs)
out=$TOP/build/check
files=()
cd "$TOP"

# sources REGEX
sources()
{
	if [ ${#files[@]} -gt 0 ]; then
		printf '%s\n' "${files[@]}"
	else
		source_files
	fi | grep -E "$1"
}

check_spdx()
{
	! sources '\.(c|cc|h|S|sh|py|go|lua|rst|mk)$|Makefile$|Kbuild$' |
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
	local compat='^driver/compat(\.h$|/)'
	# This advice is to use what only the kernel has.
	local ignore=PREFER_DEFINED_ATTRIBUTE_MACRO,PREFER_FALLTHROUGH,VOLATILE,STRCPY,STRNCPY
	# A program may well expect ENOSYS.
	ignore+=,ENOSYS

	all=$(sources '\.[ch]$')
	sed -E "\,$user|$compat,d" <<<"$all" | checkpatch || status=1
	# Testing the kernel's version is the job of these files.
	sed -E "\,$compat,!d" <<<"$all" |
		checkpatch --ignore LINUX_VERSION_CODE,CONSTANT_COMPARISON || status=1
	sed -E "\,$user,!d" <<<"$all" | checkpatch --ignore "$ignore" || status=1
	return "$status"
}

# SC2317 takes functions that are called by name, as test cases are, for dead code.
check_shellcheck()
{
	sources '\.sh$|^\.ci/run$' | xargs shellcheck -x -P SCRIPTDIR:selftests -e SC2317 -f gcc
}

build_module()
{
	local kernel

	kernel=$(tools/vm/kernel.sh "${KERNEL:-newest}") &&
		tools/module.sh "$kernel/build" "$out/sparse" W=1 KCFLAGS=-Werror "$@"
}

# Warnings in the kernel's own headers are not ours to fix, so look at where they are.
check_sparse()
{
	local log

	if ! log=$(build_module C=2 2>&1); then
		echo "$log"
		return 1
	fi
	! grep -E "^($out/sparse/)?driver/.*(warning|error):|sparse.*not available" <<<"$log"
}

# softpt.mod lists the module's object files, without any that an older build has left.
check_layers()
{
	build_module && (cd "$out/sparse/driver" &&
		grep -Eo '[^ ]+' ../softpt.mod | sed -E 's,^(.*/sparse/|\./)?driver/,,' |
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
