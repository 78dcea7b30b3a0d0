#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: host
# Building and installing from the source tree.
. "$(dirname "$0")/common.sh"

install_honours_destdir_and_prefix()
{
	local kdir release

	kdir=$(guest_kdir)
	# The guest's module is for the same kernel, so it need not be compiled again.
	mk install KDIR="$kdir" MODULE_DIR="$TOP/build/$KERNEL" DESTDIR="$PWD/root" PREFIX=/opt/pt
	release=$(ls root/lib/modules)
	expect_eq "lib/modules/$release/extra/softpt.ko
opt/pt/bin/softpt
opt/pt/include/softpt/softpt.h
opt/pt/include/softpt/uapi/softpt.h
opt/pt/lib/libsoftpt.a
opt/pt/lib/libsoftpt.so.0.1.0
opt/pt/lib/pkgconfig/softpt.pc
opt/pt/lib/softpt/fixed-seeds.so
opt/pt/lib/softpt/perf-vendor.so
opt/pt/lib/softpt/rr-counters.so
opt/pt/share/man/man1/softpt.1
opt/pt/share/man/man3/libsoftpt.3" "$(cd root && LC_ALL=C source_files)" "installed files"
	modinfo -F vermagic root/lib/modules/*/extra/softpt.ko >magic
	expect_eq "$release" "$(cut -d ' ' -f 1 magic)" "the module's kernel"
	root/opt/pt/bin/softpt --help >help
	expect_match record help
}

installed_selftests_run_without_the_checkout()
{
	local tree=$TOP/build/kselftest_install

	at_exit "rm -rf ${tree@Q}"
	make -s -C "$TOP/selftests" install
	expect_eq "$("$TOP/tools/vm/test.py" --list guest | cut -d ' ' -f 2 | sort -u | wc -l)" \
		"$("$tree/run_kselftest.sh" --list | wc -l)" "installed tests"
	# The runner opens /dev/stdout again, which a pipe allows and the guest's port does not.
	mk run APPEND=pti=off CMD="cp -r ${tree@Q} /tmp/tree && cd / &&
		mount -t tmpfs none \$SOFTPT_SRC &&
		env -i PATH=/usr/bin /tmp/tree/run_kselftest.sh -t softpt:count_open_test | cat" >log
	expect_match '^ok 1 selftests: softpt: count_open_test$' log
}

# The guest stands in for the machine of "make bench WHERE=machine".
bench_measures_the_installed_module()
{
	mkdir -p "$TOP/build/tools/bench"
	make -s -C "$TOP/tools/bench" O="$TOP/build/tools/bench" "$TOP/build/tools/bench/open_close"
	# shellcheck disable=SC2016
	mk run LOAD=0 APPEND=pti=off CMD='set -e; mkdir /tmp/upper /tmp/work
		mount -t overlay none -o lowerdir=/usr,upperdir=/tmp/upper,workdir=/tmp/work /usr
		install -D -t /lib/modules/$(uname -r)/extra $SOFTPT_KO; depmod
		env -u SOFTPT_KO -u SOFTPT_ACCEL tools/bench/machine.sh -r open; lsmod' >log
	expect_match '^Opening and closing a counter.*this machine' log
	expect_match '^softpt ' log
}

# readme_commands_work TREE UNTRACKED: they add nothing to the files that git lists as UNTRACKED.
# One test stands in for all, which would include this one.
readme_commands_work()
{
	make -C "$1" demo >log
	expect_match '^ *[0-9.]+:.*opendir' log
	TEST_LOG=$PWD/test.log make --no-print-directory -C "$1" test TESTS=count_open >log
	expect_match '^[1-9][0-9]* passed, 0 failed' log
	expect_eq "$2" "$(untracked_files "$1")" "files left outside build/"
}

untracked_files()
{
	git -C "$1" ls-files --others --exclude-standard
}

need_git()
{
	git -C "$TOP" rev-parse HEAD || skip "[any] this tree is not a git checkout"
}

# CI starts from a fresh clone, and .ci/run lists the untracked files before it builds anything.
this_tree_runs_demo_and_tests()
{
	need_git
	readme_commands_work "$TOP" "${UNTRACKED_BEFORE-$(untracked_files "$TOP")}"
}

fresh_clone_runs_demo_and_tests()
{
	need_long
	need_git
	git clone -q "file://$TOP" softpt
	readme_commands_work softpt ''
	git -C softpt diff --exit-code
}

check install_honours_destdir_and_prefix
check installed_selftests_run_without_the_checkout
check bench_measures_the_installed_module
check this_tree_runs_demo_and_tests
check fresh_clone_runs_demo_and_tests
finish
