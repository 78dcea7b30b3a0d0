#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# The initramfs: make the host's files the guest's root, then hand over to guest.sh.
set -e
# shellcheck source=/dev/null
. /settings

# share TAG PATH OPTIONS
share()
{
	mkdir -p "/new$2"
	mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "/new$2"
}

/bin/busybox mount -t proc proc /proc
for module in /boot/*.ko; do
	[ ! -e "$module" ] || insmod "$module"
done

share root / ro,cache=loose
# Not all of the root: perf's file filters do not match on overlayfs.
for dir in etc var; do
	mkdir -p /layers/$dir
	mount -t tmpfs tmpfs /layers/$dir
	mkdir /layers/$dir/upper /layers/$dir/work
	mount -t overlay overlay /new/$dir \
		-o lowerdir=/new/$dir,upperdir=/layers/$dir/upper,workdir=/layers/$dir/work
done
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t debugfs debugfs /new/sys/kernel/debug
mount -t tracefs tracefs /new/sys/kernel/tracing
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t devtmpfs devtmpfs /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts -o ptmxmode=666 devpts /new/dev/pts
mount -t tmpfs tmpfs /new/dev/shm
mount -t tmpfs tmpfs /new/tmp
mount -t tmpfs -o mode=755 tmpfs /new/run
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr

# After /tmp, which may contain either.
share cache "$SOFTPT_CACHE" ro,cache=loose
share checkout "$SOFTPT_SRC" "cache=$VM_CHECKOUT_CACHE"

mkdir /new/run/vm /new/run/bin /new/run/home /new/run/lock
cp /settings /command /guest.sh /bin/busybox /new/run/vm
if [ -e /perf-vendor.so ]; then
	cp /perf-vendor.so /new/run/vm
	cp /any-vendor-perf.sh /new/run/bin/perf
	ln -s "$VM_PERF" /new/run/vm/perf
else
	ln -s "$VM_PERF" /new/run/bin/perf
fi
exec switch_root /new /run/vm/busybox sh /run/vm/guest.sh
