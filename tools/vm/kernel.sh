#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kernel.sh SERIES|newest|debug: put a guest kernel in the cache and print its directory.
# It holds vmlinux, build/ (for KDIR), root/ (the files of its packages) and boot/, the
# modules that a guest needs to reach its root, named in the order of loading.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

kernel=${1:?usage: kernel.sh SERIES|newest|debug}

headers_package()
{
	local series=${kernel//./\\.}

	[ "$kernel" != newest ] || series='[0-9]+\.[0-9]+'
	newest_package "linux-headers-$series\.[0-9]+(-[0-9]+|\+[a-z0-9.+]+)?-(amd64|generic)"
}

dependencies()
{
	LC_ALL=C apt-cache depends "$1" | sed -n 's/^ *|\?Depends: //p' | grep -E "$2" || true
}

# QEMU boots an ELF image directly, which saves the guest seconds of decompression.
decompress()
{
	local image=$1 setup offset length

	setup=$(od -An -tu1 -j $((0x1f1)) -N 1 "$image")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N 8 "$image")
	# The payload ends with its uncompressed size.
	dd if="$image" of="$2.z" iflag=skip_bytes,count_bytes bs=1M status=none \
		skip=$(((setup + 1) * 512 + offset)) count=$((length - 4))
	xz -dc <"$2.z" >"$2" 2>/dev/null || zstd -qdc <"$2.z" >"$2" 2>/dev/null || cp "$image" "$2"
	rm "$2.z"
}

boot_modules()
{
	local dir=$1 release=$2 n=10 path name

	mkdir "$dir/boot"
	depmod -b "$dir/root" "$release"
	modprobe -C /dev/null -d "$dir/root" -S "$release" --show-depends -a \
		virtio_pci virtio_console 9pnet_virtio 9p overlay |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
		while read -r path; do
			name=$dir/boot/$((n++))-$(basename "${path%.ko*}").ko
			case $path in
			*.xz) xz -dc "$path" ;;
			*.zst) zstd -qdc "$path" ;;
			*) cat "$path" ;;
			esac >"$name"
		done
}

distribution_kernel()
{
	local dir=$1 root=$1/root headers release image more

	[ -n "$(headers_package)" ] || apt_update
	headers=$(headers_package)
	[ -n "$headers" ] ||
		die "apt offers no kernel $kernel; try KERNEL=newest, or a series such as 6.1"
	release=${headers#linux-headers-}
	image=$(newest_package "linux-image-(unsigned-)?${release//+/\\+}(-unsigned)?")
	mapfile -t more < <(
		dependencies "$headers" '^linux-(headers|kbuild|[a-z]+-[0-9.]+-headers)-'
		dependencies "$image" '^linux-modules-'
	)
	unpack "$root" "$image" "$headers" "${more[@]}"

	[ -d "$root/lib/modules" ] || ln -s usr/lib "$root/lib"
	ln -s "root/usr/src/$headers" "$dir/build"
	sed -i --follow-symlinks "s|^include /usr/src/|include $root/usr/src/|" "$dir/build/Makefile"
	"$TOP/tools/deps.sh" - "$(grep -Eom 1 'gcc-[0-9]+' "$dir/build/.config" || echo gcc)"
	decompress "$root/boot/vmlinuz-$release" "$dir/vmlinux"
	boot_modules "$dir" "$release"
}

if [ "$kernel" = debug ]; then
	exec "$TOP/tools/vm/debug-kernel.sh"
fi
[[ $kernel =~ ^([0-9]+\.[0-9]+|newest)$ ]] ||
	die "KERNEL=$kernel: expected a series such as 6.12, newest or debug"
cached "kernel-$kernel" distribution_kernel
