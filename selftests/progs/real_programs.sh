#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# real_programs.sh NAME...: runs each on a small job, and prints its output and status.
progs=${0%/*}
export LC_ALL=C

job()
{
	case $1 in
	sort)
		seq 300 | sort -r | sha256sum ;;
	ls)
		ls -l /usr /no/such/file ;;
	sqlite3)
		sqlite3 :memory: '
			with recursive n(i) as (select 1 union select i + 1 from n limit 20)
			select sum(i * i), group_concat(i) from n' ;;
	lua5.4)
		lua5.4 -e '
			next = coroutine.wrap(function() for i = 1, 9 do coroutine.yield(i) end end)
			print(next() + next(), pcall(error, "caught")) os.exit(7)' ;;
	python3)
		python3 -IS -c 'print(sorted({i * i % 17 for i in range(99)}), 3 ** 99); 1 / 0' ;;
	*)
		"$progs/$1" ;;
	esac
}

for name; do
	job "$name" 2>&1
	echo "$name: status $?"
done
