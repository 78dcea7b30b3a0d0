# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Sourced by run.sh, to turn the settings into the machine that QEMU provides.

host_vendor()
{
	grep -q GenuineIntel /proc/cpuinfo && echo intel || echo amd
}

# Some sandboxes have a /dev/kvm with no hardware behind it. And a guest that believes in
# another vendor's CPU than the one it runs on makes KVM emulate its system calls.
kvm_is_usable()
{
	[ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo &&
		[[ -z ${ICOUNT-} && ${CPU:-$(host_vendor)} == "$(host_vendor)" ]]
}

# Sets ACCEL, qemu, and accel: QEMU's options.
choose_accelerator()
{
	[ -n "${ACCEL-}" ] || ACCEL=$(kvm_is_usable && echo kvm || echo tcg)
	case $ACCEL,${THREADS:=single} in
	kvm,*)
		qemu=${QEMU:-qemu-system-x86_64}
		accel=(-accel kvm) ;;
	tcg,single | tcg,multi)
		qemu=${QEMU:-$("$TOP/tools/vm/qemu-path.sh")}
		accel=(-accel "tcg,thread=$THREADS") ;;
	*)
		die "expected ACCEL=kvm, tcg or nested, and THREADS=single or multi" ;;
	esac
	if [[ $ACCEL,$THREADS == tcg,multi && -z ${QEMU-} ]] && ! qemu_at_least 8.1 "$qemu"; then
		die "THREADS=multi needs QEMU 8.1 or later; set QEMU=, or THREADS=single"
	fi
	if [ -n "${ICOUNT-}" ]; then
		[[ $ICOUNT =~ ^[0-9]$ && $ACCEL,$THREADS == tcg,single ]] ||
			die "ICOUNT=$ICOUNT: expected 0 to 9, with ACCEL=tcg and THREADS=single"
		accel+=(-icount "shift=$ICOUNT")
	fi
}

# Sets cpu.
choose_cpu()
{
	case $ACCEL,${CPU-} in
	kvm,) cpu=${MODEL:-host} ;;
	tcg, | *,intel) cpu=${MODEL:-max},vendor=GenuineIntel,family=6,model=85,stepping=4 ;;
	*,amd) cpu=${MODEL:-max},vendor=AuthenticAMD,family=23,model=49,stepping=0 ;;
	*) die "CPU=$CPU: expected intel or amd" ;;
	esac
	cpu+=,pmu=off
	# An old TCG makes a far call's or return's stack accesses as the kernel, which oopses.
	[ "$ACCEL" = kvm ] || qemu_at_least 10 "$qemu" || cpu+=,smap=off
}

# Sets cmdline.
choose_command_line()
{
	cmdline="console=ttyS0 loglevel=5 panic=-1 oops=panic panic_on_warn=1 unknown_nmi_panic"
	cmdline+=" panic_print=64 softlockup_panic=1 watchdog_thresh=30"
	cmdline+=" rcupdate.rcu_cpu_stall_timeout=60 rcupdate.rcu_expedited=1"
	cmdline+=" no_timer_check audit=0 cryptomgr.notests init_on_alloc=0"
	if [ -n "${ICOUNT-}" ]; then
		cmdline+=" tsc=reliable tsc_early_khz=1000000"
	elif [ "${CLOCK:=tsc}" = tsc ]; then
		# With KVM's clock, perf gets no TSC conversion and cannot decode per-CPU traces.
		# The TSC is the host's, and calibrating it fails on a busy host.
		cmdline+=" no-kvmclock tsc=reliable tsc_early_khz="
		cmdline+=$(awk '/^bogomips/ { printf "%d", $3 * 500; exit }' /proc/cpuinfo)
	elif [ "$CLOCK,$ACCEL" != kvm,kvm ]; then
		die "CLOCK=$CLOCK: expected tsc, or in a KVM guest, kvm"
	fi
	[ -z "${GDB-}" ] || cmdline+=" nokaslr"
	cmdline+=" ${APPEND-}"
}

# kernel_image DIR: only the compressed image can randomize its address, but it is slower.
kernel_image()
{
	local images=("$1"/root/boot/vmlinuz-* "$1"/root/usr/lib/modules/*/vmlinuz*) image

	for image in "${images[@]}"; do
		if [[ -f $image && "$cmdline " != *' nokaslr '* ]]; then
			echo "$image"
			return
		fi
	done
	echo "$1/vmlinux"
}
