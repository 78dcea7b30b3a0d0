#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The guest's half of deb_test.sh: install the packages, trace, and purge them.
set -eux

[ "$(hostname)" = softpt-guest ] || exit 1
release=$(uname -r)

# A machine of its own: a writable /usr, this kernel's headers, and no checkout.
cp -r build/deb /tmp/deb
awk '/^```/ { inside = /sh$/ && ++blocks == 2; next } inside' README.md >/tmp/readme.sh
mkdir /tmp/upper /tmp/work
mount -t overlay overlay -o lowerdir=/usr,upperdir=/tmp/upper,workdir=/tmp/work /usr
mkdir -p /lib/modules
mount -t tmpfs tmpfs /lib/modules
mkdir "/lib/modules/$release"
ln -s "$SOFTPT_KERNEL/build" "/lib/modules/$release/build"
cd /tmp
mount -t tmpfs tmpfs "$SOFTPT_SRC"
PATH=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin

# dpkg would spend minutes on the host's file lists and triggers.
cp /var/lib/dpkg/status /tmp
mount -t tmpfs tmpfs /var/lib/dpkg
mount -t tmpfs tmpfs /var/lib/dkms
mkdir /var/lib/dpkg/{info,triggers,updates}
cp /tmp/status /var/lib/dpkg
echo 1 >/var/lib/dpkg/info/format
dpkg-query -W -f '/var/lib/dpkg/info/${binary:Package}.list\n' | xargs touch

if [ -e deb/module/softpt.ko ]; then
	printf '%s\n' 'MAKE[0]="cp /tmp/deb/module/softpt.ko ."' CLEAN=true >/etc/dkms/softpt.conf
fi
dpkg -i deb/{softpt-dkms,softpt-tools,libsoftpt0,libsoftpt-dev}_*.deb
rm -f /etc/dkms/softpt.conf
modinfo -n softpt | grep "/$release/updates/dkms/"
pkg-config --libs softpt | grep -e -lsoftpt

modprobe softpt
# The README's commands for a machine of one's own.
bash -e readme.sh >shown 2>&1 || { cat shown; exit 1; }
grep -E '^ok +module' shown
grep -E '^100.0% .* ls$' shown
grep -E '[0-9] +softcount/instructions/u' shown
softpt report --min-percent=0 >tree
grep -m 1 opendir tree
perf record -B --no-bpf-event -e intel_pt//u -- ls /usr
perf script --itrace=be -F ip,sym >branches
grep -m 1 opendir branches
if grep 'trace error' branches; then
	exit 1
fi
modprobe -r softpt

dpkg --purge softpt-dkms softpt-tools libsoftpt-dev libsoftpt0
if find /tmp/upper /lib/modules /var/lib/dkms -name '*softpt*' | grep .; then
	exit 1
fi
