#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# deps.sh GROUP...: install what is missing of these groups in packages.txt.
# With GROUP "-", the remaining arguments are package names.
set -euo pipefail
. "$(dirname "$0")/common.sh"

wanted()
{
	if [ "$1" = - ]; then
		printf '%s\n' "${@:2}"
	else
		awk -v groups=" $* " \
			'NF && index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
			"$TOP/tools/packages.txt"
	fi
}

first_available()
{
	local name

	for name in ${1//|/ }; do
		if [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [0-9] ]]; then
			echo "$name"
			return
		fi
	done
	die "apt offers no package $1; check its sources"
}

missing()
{
	local installed choice

	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' |
		sed -n 's/^installed //p' | tr -s ' ,' '\n')
	for choice in $(wanted "$@"); do
		# dkms does not stand in for dh-dkms where apt offers both.
		grep -qFx "${choice%%|*}" <<<"$installed" ||
			grep -qFx "$(first_available "$choice" 2>/dev/null)" <<<"$installed" ||
			echo "$choice"
	done
}

[ "${DEPS-}" != 0 ] || exit 0
if ! command -v dpkg-query >/dev/null; then
	say "not Debian or Ubuntu: install the likes of $(wanted "$@" | xargs) yourself"
	exit 0
fi

choices=$(missing "$@")
[ -n "$choices" ] || exit 0
apt_update
names=()
for choice in $choices; do
	names+=("$(first_available "$choice")")
done
say "installing ${names[*]}"
# Recommendations would bring in a kernel.
locked apt as_root env DEBIAN_FRONTEND=noninteractive \
	apt-get -qq -y -o DPkg::Lock::Timeout=300 --no-install-recommends \
	install "${names[@]}" >/dev/null
