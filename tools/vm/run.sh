#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh [COMMAND]: run a bash command, or else a shell, in a QEMU guest that sees the
# host's files. The settings come from the environment; "make help" lists them.
# Exits with the command's status, or with 125 if the guest failed.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

command=${1-}
: "${KERNEL:?}" "${CPU:=intel}" "${MODEL:=max}" "${CPUS:=2}" "${MEM:=2G}" "${LOAD:=1}"
if [ -n "$command" ] && [ -z "${GDB-}" ]; then
	: "${TIMEOUT:=600}"
else
	: "${TIMEOUT:=0}"
fi
[[ $TIMEOUT =~ ^[0-9]+$ ]] || die "TIMEOUT=$TIMEOUT: expected seconds, or 0 for no limit"

build=$TOP/build
log=${LOG:-$build/$KERNEL/console.log}
kernel=$("$TOP/tools/vm/kernel.sh" "$KERNEL")
trouble='vm: FAILED|Kernel panic|Oops|BUG:|WARNING:|UBSAN:|INFO: (task|rcu)|detected stall'

# Some sandboxes have a /dev/kvm with no hardware behind it.
if [ -z "${ACCEL-}" ] && [ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
	ACCEL=kvm
fi
qemu=${QEMU:-qemu-system-x86_64}
case ${ACCEL:-tcg},${THREADS:-single} in
kvm,*) accel=kvm ;;
tcg,single) accel=tcg,thread=single ;;
tcg,multi) accel=tcg,thread=multi qemu=${QEMU:-$("$TOP/tools/vm/parallel-qemu.sh")} ;;
*) die "expected ACCEL=kvm or tcg, and THREADS=single or multi" ;;
esac

cpu_model()
{
	case $CPU in
	intel) echo "$MODEL,vendor=GenuineIntel,family=6,model=85,stepping=4,la57=off,pmu=off" ;;
	amd) echo "$MODEL,vendor=AuthenticAMD,family=23,model=49,stepping=0,la57=off,pmu=off" ;;
	*) die "CPU=$CPU: expected intel or amd" ;;
	esac
}

setting()
{
	printf "%s='%s'\n" "$1" "${2//\'/\'\\\'\'}"
}

settings()
{
	local name tools=$build/tools/softpt:$build/tools/examples

	setting 'export PATH' "/run/bin:$tools:/usr/sbin:/usr/bin:/sbin:/bin"
	setting 'export HOME' /run/home
	setting 'export SOFTPT_SRC' "$TOP"
	setting 'export SOFTPT_CACHE' "$CACHE"
	setting 'export SOFTPT_KO' "$build/$KERNEL/softpt.ko"
	setting 'export SOFTPT_KERNEL' "$kernel"
	for name in TERM SEED LONG MINUTES ONLY; do
		[ -z "${!name-}" ] || setting "export $name" "${!name}"
	done
	setting VM_LOAD "${LOAD#0}"
	setting VM_MODARGS "${MODARGS-}"
	setting VM_TIMEOUT "$TIMEOUT"
	setting VM_PERF "$("$TOP/tools/vm/perf-path.sh")"
	setting VM_SIZE "$(stty size 2>/dev/null || echo 24 80)"
	# A shell should see edits made on the host; a command would rather be fast.
	setting VM_CHECKOUT_CACHE "$([ -n "$command" ] && echo loose || echo mmap)"
}

make_initramfs()
{
	local dir=$job/initramfs

	mkdir -p "$dir"/{bin,proc}
	ln -s "$(command -v busybox)" "$dir/bin/busybox"
	ln -s "$TOP/tools/vm/init.sh" "$dir/init"
	ln -s "$TOP/tools/vm/guest.sh" "$kernel/boot" "$dir"
	settings >"$dir/settings"
	printf %s "$command" >"$dir/command"
	(cd "$dir" && find -L . | cpio --quiet -o -L -H newc -R 0:0) >"$job/initrd"
}

share()
{
	args+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}")
}

# relay NAME FD: copy the guest's port to one of our descriptors.
relay()
{
	mkfifo "$job/$1"
	cat "$job/$1" >&"$2" &
	args+=(-chardev "file,id=$1,path=$job/$1" -device "virtserialport,chardev=$1,name=$1")
}

# A guest too stuck to time itself out gets an NMI, so that it panics with backtraces.
wait_for_guest()
{
	if [ "$TIMEOUT" != 0 ] &&
		! timeout --foreground $((TIMEOUT + 90)) tail -s 0.1 --pid="$1" -f /dev/null; then
		echo nmi 1<>"$job/monitor.in"
		timeout --foreground 20 tail --pid="$1" -f /dev/null || kill -KILL "$1"
		echo "vm: FAILED: the guest hung" >>"$job/console"
	fi
	wait "$1" || echo "vm: FAILED: QEMU exited with status $?" >>"$job/console"
}

clean_up()
{
	jobs -p | xargs -r kill 2>/dev/null || true
	[ ! -e "$job/console" ] || tr -d '\r' <"$job/console" >"$log"
	rm -rf "$job"
}

cmdline="console=ttyS0 loglevel=5 panic=-1 oops=panic panic_on_warn=1 unknown_nmi_panic"
cmdline+=" panic_print=64 softlockup_panic=1 watchdog_thresh=30 rcupdate.rcu_cpu_stall_timeout=60"
cmdline+=" tsc=reliable no_timer_check mitigations=off nokaslr audit=0 cryptomgr.notests"
cmdline+=" init_on_alloc=0 rcupdate.rcu_expedited=1 ${APPEND-}"
# Under KASAN, the older machine's ACPI takes a minute to route each device's interrupt.
machine=pc
[ "$KERNEL" != debug ] || machine=q35
cpu=$(cpu_model)
if [ "$accel" != kvm ]; then
	# TCG passes the host's TSC through, and calibrating it fails on a busy host.
	cmdline+=$(awk '/^bogomips/ { printf " tsc_early_khz=%d", $3 * 500; exit }' /proc/cpuinfo)
	# An old TCG makes a far call's or return's stack accesses as the kernel, which oopses.
	qemu_at_least 10 "$qemu" || cpu+=,smap=off
fi

mkdir -p "$build/$KERNEL"
job=$(mktemp -d "$build/$KERNEL/vm.XXXXXX")
trap clean_up EXIT
make_initramfs
mkfifo "$job"/monitor.{in,out}
args=(-machine "$machine" -nodefaults -display none -no-reboot
	-accel "$accel" -cpu "$cpu" -smp "$CPUS" -m "$MEM"
	-kernel "$kernel/vmlinux" -initrd "$job/initrd" -append "$cmdline"
	-serial "file:$job/console" -monitor "pipe:$job/monitor" -device virtio-serial-pci)
share root / ,readonly=on
share cache "$CACHE" ,readonly=on
share checkout "$TOP"
[ -z "${GDB-}" ] || args+=(-gdb "unix:$build/$KERNEL/gdb.sock,server=on,wait=off")
if [ -n "$command" ]; then
	relay out 1
	relay err 2
else
	args+=(-chardev 'stdio,id=shell,signal=off' -device 'virtconsole,chardev=shell')
fi

"$qemu" "${args[@]}" <&0 &
wait_for_guest $!

status=$(sed -n 's/.*vm: exit status \([0-9]*\).*/\1/p' "$job/console")
if [ -z "$status" ] || grep -qE "$trouble" "$job/console"; then
	tail -n 200 "$job/console" >&2
	say "the guest failed; its console log is $log"
	exit 125
fi
wait
exit "$status"
