#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh [COMMAND]: run a bash command, or else a shell, in a QEMU guest that sees the
# host's files. The settings come from the environment; "make help" lists them.
# Exits with the command's status, or with 125 if the guest failed.
set -euo pipefail
. "$(dirname "$0")/../common.sh"
. "$TOP/tools/vm/machine.sh"

command=${1-}
: "${KERNEL:?}" "${MEM:=2G}" "${LOAD:=1}" "${LOG:=$TOP/build/$KERNEL/console.log}"
if [ -n "$command" ] && [ -z "${GDB-}" ]; then
	: "${TIMEOUT:=600}"
else
	: "${TIMEOUT:=0}"
fi
[[ $TIMEOUT =~ ^[0-9]+$ ]] || die "TIMEOUT=$TIMEOUT: expected seconds, or 0 for no limit"

if [ "${ACCEL-}" = nested ]; then
	export MEM LOAD LOG TIMEOUT
	exec "$TOP/tools/vm/nested.sh" "$command"
fi

build=$TOP/build
kernel=$("$TOP/tools/vm/kernel.sh" "$KERNEL")
# Only at the start of a message: "RETBleed: WARNING:" and its like are advice about the CPU.
trouble='vm: FAILED|Kernel panic|Oops|BUG:|(^|\] )WARNING:|UBSAN:|INFO: (task|rcu)|detected stall'

choose_accelerator
choose_cpu
choose_command_line

# Whether the guest has the host's CPU, and stock perf records no PT on it.
perf_needs_vendor_shim()
{
	[[ $ACCEL,${CPU-},$(host_vendor) == kvm,,amd && -e $build/tools/softpt/perf-vendor.so ]]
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
	setting 'export SOFTPT_ACCEL' "$ACCEL"
	! perf_needs_vendor_shim || setting 'export SOFTPT_PERF_ANY_VENDOR' 1
	for name in TERM SEED LONG MINUTES ONLY ICOUNT LOCKDOWN; do
		[ -z "${!name-}" ] || setting "export $name" "${!name}"
	done
	setting VM_ACCEL "$ACCEL,$THREADS"
	setting VM_LOAD "${LOAD#0}"
	setting VM_MODARGS "${MODARGS-}"
	setting VM_TIMEOUT "$TIMEOUT"
	setting VM_PERF "$("$TOP/tools/vm/perf-path.sh")"
	setting VM_SIZE "$(stty size 2>/dev/null || echo 24 80)"
	# A shell must see edits made on the host; a command can use the faster 9p cache mode.
	setting VM_CHECKOUT_CACHE "$([ -n "$command" ] && echo loose || echo mmap)"
}

make_initramfs()
{
	local dir=$job/initramfs

	mkdir -p "$dir"/{bin,proc}
	ln -s "$(command -v busybox)" "$dir/bin/busybox"
	ln -s "$TOP/tools/vm/init.sh" "$dir/init"
	ln -s "$TOP/tools/vm/guest.sh" "$kernel/boot" "$dir"
	if perf_needs_vendor_shim; then
		ln -s "$TOP/tools/vm/any-vendor-perf.sh" "$build/tools/softpt/perf-vendor.so" "$dir"
	fi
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
	[ ! -e "$job/console" ] || tr -d '\r' <"$job/console" >"$LOG"
	rm -rf "$job"
}

# Under KASAN, the older machine's ACPI takes a minute to route each device's interrupt.
machine=pc
[ "$KERNEL" != debug ] || machine=q35

mkdir -p "$build/$KERNEL"
# Not in the checkout, which in a nested guest's host can hold no FIFO.
job=$(mktemp -d -t softpt-vm.XXXXXX)
trap clean_up EXIT
make_initramfs
mkfifo "$job"/monitor.{in,out}
args=(-machine "$machine" -nodefaults -display none -no-reboot
	"${accel[@]}" -cpu "$cpu" -smp "${CPUS:-2}" -m "$MEM"
	-kernel "$(kernel_image "$kernel")" -initrd "$job/initrd" -append "$cmdline"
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
	say "the guest failed; its console log is $LOG"
	exit 125
fi
wait
exit "$status"
