#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kernel.sh SERIES|newest|SUITE|debug: put a guest kernel in the cache and print its directory.
# It holds vmlinux, build/ (for KDIR), root/ (the files of its packages) and boot/, the
# modules that a guest needs to reach its root, named in the order of loading.
set -euo pipefail
. "$(dirname "$0")/../common.sh"
. "$TOP/tools/vm/suite.sh"

kernel=${1:?usage: kernel.sh SERIES|newest|SUITE|debug}

headers_package()
{
	local series=${kernel//./\\.}

	[[ $kernel == [0-9]* ]] || series='[0-9]+\.[0-9]+'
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

# lay_out DIR RELEASE: the rest of DIR, once the packages are in DIR/root.
lay_out()
{
	local dir=$1 root=$1/root release=$2

	[ -d "$root/lib/modules" ] || ln -s usr/lib "$root/lib"
	ln -s "root/usr/src/linux-headers-$release" "$dir/build"
	sed -Ei --follow-symlinks "s,^(include |KBUILD_OUTPUT=)/usr/src/,\1$root/usr/src/," \
		"$dir/build/Makefile"
	decompress "$(find "$root" -type f -path "*$release*" -name 'vmlinuz*')" "$dir/vmlinux"
	boot_modules "$dir" "$release"
}

distribution_kernel()
{
	local dir=$1 headers release image more

	[ -n "$(headers_package)" ] || apt_update
	headers=$(headers_package)
	[ -n "$headers" ] ||
		die "apt offers no kernel $kernel; try KERNEL=newest, or a series such as 6.1"
	release=${headers#linux-headers-}
	image=$(newest_package "linux-image-(unsigned-)?${release//+/\\+}(-unsigned)?")
	mapfile -t more < <(
		dependencies "$headers" '^linux-(headers|kbuild|[a-z]+-[0-9.]+-headers)-'
		dependencies "$image" '^linux-(modules|binary|base)-'
	)
	unpack "$dir/root" "$image" "$headers" "${more[@]}"
	lay_out "$dir" "$release"
}

# The headers bring their compiler and its C library along.
suite_kernel()
{
	local dir=$1 root=$1/root headers release packages

	mapfile -t packages < <(printf '%s\n' "$kernel" "${kernel%-backports}" | uniq)
	use_suites "$dir/apt" "${packages[@]}"
	headers=$(headers_package)
	[ -n "$headers" ] || die "Debian's $kernel has no kernel"
	release=${headers#linux-headers-}
	mapfile -t packages < <(with_dependencies -t "$kernel" "$headers")
	unpack "$root" "${packages[@]}" "linux-modules-$release" \
		"$(newest_package "linux-binary-(unsigned-)?${release//+/\\+}")"
	rm -r "$dir/apt"
	lay_out "$dir" "$release"
	use_own_libraries "$root" "$root"/usr/{bin,libexec,lib/linux-kbuild-*}
	cat >>"$dir/build/.kernelvariables" <<-EOF
		override CROSS_COMPILE = $root/usr/bin/x86_64-linux-gnu-
		override PAHOLE = $root/usr/bin/pahole
	EOF
}

if [ "$kernel" = debug ]; then
	exec "$TOP/tools/vm/debug-kernel.sh"
elif [[ $kernel =~ ^([0-9]+\.[0-9]+|newest)$ ]]; then
	cached "kernel-$kernel" distribution_kernel
elif [[ $kernel =~ ^(unstable|[a-z]+-backports)$ ]]; then
	cached "kernel-$kernel" suite_kernel
else
	die "KERNEL=$kernel: expected a series such as 6.12, newest, debug," \
		"or a Debian suite: unstable or one such as trixie-backports"
fi
