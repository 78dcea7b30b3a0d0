# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Each survey_TOPIC prints what a user can rely on, a fact a line. TOPIC.txt is what it printed
# for release 1.0, commit 67eb385. Never change such a line; a later release gets its own folder.

DEVICES=/sys/bus/event_source/devices
PARAMETERS=/sys/module/softpt/parameters
# The recording has this path.
PROGRAM=/tmp/softpt-1.0/program

# The numbers in these files differ between machines, but not their form.
survey_sysfs()
{
	local role dir file text

	for role in trace count; do
		dir=$DEVICES/softcount
		[[ $role == count ]] || dir=$DEVICES/$(trace_pmu)
		for file in "$dir"/{type,nr_addr_filters,*_ratio} "$dir"/{format,caps,events}/*; do
			[[ -f $file ]] || continue
			read -r text < "$file"
			[[ $file != @(*/type|*_ratio) ]] || text=${text//+([0-9])/N}
			echo "$role ${file#"$dir"/}: $text"
		done
	done
}

survey_parameters()
{
	local name default value result

	(cd "$PARAMETERS" && stat -c '%n has mode %a' -- *)
	[[ $(< "$PARAMETERS/name") != "$(trace_pmu)" ]] || echo "name is the trace PMU's"
	for name in engine lossless generic cache_mb; do
		read -r default < "$PARAMETERS/$name"
		echo "$name is $default"
		for value in step translate 0 1 Y N 1024 1025 -1 x; do
			result=refused
			if echo "$value" 2> /dev/null > "$PARAMETERS/$name"; then
				read -r result < "$PARAMETERS/$name"
			fi
			echo "$name=$value: $result"
		done
		echo "$default" > "$PARAMETERS/$name"
	done
}

survey_debugfs()
{
	local file name
	local -A before

	for file in /sys/kernel/debug/softpt/*; do
		[[ -f $file && $(< "$file") == +([0-9]) ]] || continue
		echo "${file##*/} is a number"
		before[${file##*/}]=$(< "$file")
	done
	softpt record -q -e step "$PROGRAM"
	for name in steps fallbacks blocks flushes losses stalls; do
		echo "a stepped run adds $(($(statistic "$name") - before[$name])) to $name"
	done
	softpt record -q -e translate "$PROGRAM"
	for name in bytes blocks; do
		(($(statistic "$name") == before[$name])) || echo "a translated run adds to $name"
	done
}

# By number, which is what a program that was built for the release asks for.
survey_events()
{
	local engine

	for engine in 1 2; do
		perf stat -x ' ' -o counts \
			-e "$(printf "softcount/event=%d,engine=$engine/u\n" {0..8} | paste -sd ,)" \
			"$PROGRAM"
		awk '/softcount/ { print $2 ": " $1 }' counts
	done
}

survey_errors()
{
	"$PROGS/refusals"
}

# word FILE OFFSET: 64 bits of it, in hexadecimal.
word()
{
	od -A n -t x8 -j "$2" -N 8 "$1" | tr -d ' '
}

# What a recording says of how it was made.
describe_recording()
{
	local attrs data

	attrs=0x$(word "$1" 24)
	data=0x$(word "$1" 40)
	echo -n ", $1 with config $(word "$1" $((attrs + 8)))"
	echo -n ", snapshot $((0x$(word "$1" $((data + 80)))))"
	grep -aoE '(filter|stop) 0x[^@]*@[^,[:cntrl:]]*' "$1" | sed 's/^/, /' | tr -d '\n' || true
}

# A report's form, and the functions in the order in which it first names them.
describe_report()
{
	local form=tree

	! grep -q '^{.*traceEvents' "$1" || form=timeline
	! grep -q '<svg' "$1" || form=flame
	echo -n ", $form in $1 with"
	grep -owE '_start|fib|child|leaf|nap|reap' "$1" | awk '!seen[$0]++ { printf " %s", $0 }'
}

# try ARGUMENT...: prints the status of softpt, and what it has made.
try()
{
	local status=0 file

	rm -f -- made made.data perf.data
	softpt "$@" > stdout 2> stderr || status=$?
	echo -n "softpt $*: status $status"
	[[ -s stderr ]] || echo -n ", silent"
	for file in perf.data made.data; do
		[[ $1 != record || ! -e $file ]] || describe_recording "$file"
	done
	if grep -q '^Usage: softpt' stdout; then
		echo -n ", usage"
	elif [[ $1 == report && $status == 0 ]]; then
		describe_report "$([[ -e made ]] && echo made || echo stdout)"
	fi
	echo
}

survey_command()
{
	local arguments

	# In the middle of the last record.
	head -c $((0x$(word old.data 40) + 0x$(word old.data 48) - 4)) old.data > cut.data
	printf '#!/bin/sh\nexit 42\n' > fails
	printf '#!/bin/sh\nkill -KILL $$\n' > dies
	chmod +x fails dies
	while read -ra arguments; do
		try "${arguments[@]}" < /dev/null
	done <<-EOF
		-h
		--help
		no-such-command
		doctor
		doctor --help
		doctor operand
		perf
		perf -h
		record
		record -h
		record $PROGRAM
		record -q -l -t -e step -b 64K -f fib -o made.data -- $PROGRAM
		record --quiet --lossless --engine=translate --buffer=1M --output=made.data $PROGRAM
		record -S -f 0x10/0x20,* $PROGRAM
		record --snapshot --fine-time --filter=leaf@$PROGRAM $PROGRAM
		record -S -l $PROGRAM
		record -b 24K $PROGRAM
		record -p 2147483647
		record --pid=2147483647
		record -q ./fails
		record -q ./dies
		record ./old.data
		record ./missing
		report -h
		report
		report old.data
		report cut.data
		report fails
		report -i old.data -f tree -b time -m 0 -d 2 -o made
		report --input=old.data --by=instructions --min-percent=50 --depth=9
		report --format=flame --output=made old.data
		report -f timeline -t 20000000 old.data
		report -f timeline --min-time=0 old.data
		report -f png old.data
	EOF
}

# survey_make CHECKOUT
survey_make()
{
	# With a goal that does not exist, make prints its database and runs nothing.
	{ make -C "$1" -pRrq no-such-goal 2> /dev/null || true; } |
		awk -v RS= '/Phony target/ && /recipe to execute|(^|\n)[a-z-]+: [a-z]/' |
		sed -nE 's/^([a-z-]+):.*/target \1/p' | sort -u
	make -s -C "$1" help | grep -oE '\<[A-Z]{2,}=' | sed 's/^/setting /' | sort -u
}
