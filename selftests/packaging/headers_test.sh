#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: host
# Other kernels, made by editing the guest's headers: the module builds, or says why not.
. "$(dirname "$0")/common.sh"

# ./kdir is the guest's headers, as links.
link_headers()
{
	local kdir link

	kdir=$(realpath "$(guest_kdir)")
	mkdir kdir
	for link in "$kdir"/* "$kdir"/.[a-z]*; do
		ln -s "$link" kdir
	done
	rm kdir/{arch,include}
	cp -rsL "$kdir"/{arch,include} kdir
}

# edit SCRIPT FILE...: apply sed's SCRIPT to files in ./kdir.
edit()
{
	(cd kdir && sed -i -E "$@")
}

# overlay HEADER SCRIPT: the same for include/HEADER, which Debian has in another package.
# The compiler looks in arch/x86/include/generated first.
overlay()
{
	local kdir copy=kdir/arch/x86/include/generated/$1

	kdir=$(realpath "$(guest_kdir)")
	[ -e "$kdir/include/$1" ] || kdir=$(echo "$kdir"/../*-common)
	mkdir -p "${copy%/*}"
	sed -E "$2" "$kdir/include/$1" >"$copy"
}

# compile_users NAME: compile those of the driver's files that use this part of version.h.
compile_users()
{
	local objects

	mkdir out
	cp -rs "$TOP"/{Kbuild,driver} out
	mapfile -t objects < <(cd "$TOP" && grep -rlw --include '*.c' "$1" driver | sed 's/c$/o/')
	expect_ge "${#objects[@]}" 1 "files that use $1"
	make -s -C kdir M="$PWD/out" KCFLAGS=-Werror "${objects[@]}"
}

# security_label_is FUNCTION TYPE: Ubuntu's 6.5, its 6.8 to 6.11, or a backport from 6.13.
security_label_is()
{
	link_headers
	overlay linux/security.h "
		s/\\<struct $2\\>/struct replaced/g
		s/^#define __LINUX_SECURITY_H/&\\nstruct $2 { void *label; int secid; };/
		s/security_current_get\\w+_subj\\([^)]*\\)/$1(struct $2 *label)/"
	compile_users spt_get_security_label
	find out -name '*.o' -exec nm -u {} + >symbols
	expect_match " $1\$" symbols
}

# RHEL 10.1, which calls itself 6.12.
lru_walk_passes_no_lock()
{
	link_headers
	overlay linux/list_lru.h 's/spinlock_t \*lock, (void \*cb_arg)/\1/'
	compile_users SPT_LRU_WALK_PARAMS
}

only_the_refusal_tests_the_version()
{
	expect_eq '#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)' \
		"$(grep -rhE 'LINUX_VERSION_|KERNEL_VERSION|RHEL_RELEASE|UTS_' "$TOP"/{Kbuild,driver})" \
		"tests of the version"
}

# expect_refusal REGEX: the module does not build against ./kdir, and says why.
expect_refusal()
{
	if "$TOP/tools/module.sh" "$PWD/kdir" "$PWD/out" >log 2>&1; then
		fail "the module was built"
	fi
	expect_match "$1" log
}

# dkms_build RELEASE/ARCH: print the status of DKMS, which has ./kdir and runs no compiler.
dkms_build()
{
	local version

	version=$(sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' "$TOP/dkms.conf")
	mk install-source PREFIX="$PWD"
	echo 'MAKE[0]="touch ../../../../started; false"' >>"src/softpt-$version/dkms.conf"
	mkdir -p "tree/softpt/$version"
	# As "dkms add" does, which is only for root.
	ln -sfT "$PWD/src/softpt-$version" "tree/softpt/$version/source"
	dkms build "softpt/$version" -k "$1" --dkmstree "$PWD/tree" --sourcetree "$PWD/src" \
		--kernelsourcedir "$PWD/kdir" >log 2>&1 || echo $?
}

# expect_skip RELEASE/ARCH REASON: 77 is what the package's scripts take for a skip.
expect_skip()
{
	expect_eq 77 "$(dkms_build "$1")" "the status of DKMS"
	expect_match "^softpt: skipping kernel ${1%/*}: $2" log
}

missing_headers_are_explained()
{
	expect_refusal 'no kernel headers.*install linux-headers'
}

old_kernel_is_refused()
{
	link_headers
	edit 's/(LINUX_VERSION_CODE) .*/\1 0x050f00/' include/generated/uapi/linux/version.h
	expect_refusal 'softpt.*6\.1'
	expect_skip 5.15.0-0-test/x86_64 'it is older than Linux 6\.1'
	expect_skip 6.0.19-test/x86_64 'it is older than Linux 6\.1'
}

missing_option_is_named()
{
	link_headers
	edit "/\\<$1\\>/d" .config include/generated/autoconf.h include/config/auto.conf
	expect_refusal "softpt.*$1"
}

dkms_skips_a_kernel_without_any_option_that_the_build_needs()
{
	local options option

	link_headers
	mv kdir/.config config
	options=$(grep -B 1 '^#error' "$TOP/driver/compat/version.h" |
		grep -E '^#if(ndef| !)' | grep -Eo 'CONFIG_\w+')
	expect_ge "$(wc -l <<<"$options")" 5 "options"
	for option in $options; do
		grep -vw "$option" config >kdir/.config
		expect_skip 6.12.0-test/x86_64 "it lacks $option\$"
	done
}

dkms_skips_a_real_time_kernel()
{
	link_headers
	edit "\$a CONFIG_PREEMPT_RT=y" .config
	expect_skip 6.12.0-rt-test/x86_64 'it has CONFIG_PREEMPT_RT'
}

dkms_skips_another_architecture()
{
	link_headers
	expect_skip 6.12.0-test/aarch64 'it is for aarch64'
}

dkms_builds_for_other_kernels()
{
	local release

	link_headers
	for release in 6.1.0-test 6.12.0-124.test.el10_1.x86_64 7.0.0-test; do
		dkms_build "$release/x86_64"
		expect_no_match skipping log
		rm started
	done
}

check security_label_is security_current_getsecid_subj lsmblob
check security_label_is security_current_getlsmblob_subj lsmblob
check security_label_is security_current_getlsmprop_subj lsm_prop
check lru_walk_passes_no_lock
check only_the_refusal_tests_the_version
check missing_headers_are_explained
check old_kernel_is_refused
check missing_option_is_named CONFIG_PERF_EVENTS
check dkms_skips_a_kernel_without_any_option_that_the_build_needs
check dkms_skips_a_real_time_kernel
check dkms_skips_another_architecture
check dkms_builds_for_other_kernels
finish
