#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(translate rewritten_code_decodes) cloud(translate rewritten_code_decodes)
# softpt record saves the code that cannot be found again, for its own report and for stock perf.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

GENERATE=$PROGS/generate

# expect_both_find ONES TWOS: calls of one() and of two(), in the report and according to perf.
expect_both_find()
{
	report 0
	expect_calls "$1" one
	expect_calls "$2" two
	expect_clean_trace
	expect_eq "$1 $2" "$(calls_of one) $(calls_of two)" "calls that perf sees"
}

# attach OPTION...: to $!, which has run "await",
# until it has ended. The build-ID cache is the case's own.
attach()
{
	local process=$!

	export HOME=$PWD/home
	softpt record --quiet "$@" -p "${target:-$process}" &
	wait_until test -e perf.data
	touch go
	wait $!
	wait "$process"
}

rewritten_code_decodes()
{
	record --lossless -- "$GENERATE" rewrite flip alias patch family threads
	expect_both_find 18 12
	expect_calls 5 'main;patch;(.*;)?patched'
}

a_snapshot_has_its_code_and_the_vdso()
{
	record --snapshot -- "$GENERATE" rewrite flip vdso
	expect_both_find 6 4
	# Without its own mappings, the report cannot find this kernel's vDSO.
	# shellcheck disable=SC2016
	unshare --mount sh -ec 'mount --bind /dev/null /proc/$$/maps; exec softpt report' > out
	(($(stat -c %s perf.data) < 256 * 1024)) || fail "a short run took a whole buffer"
}

execute_only_code_is_named_and_not_saved()
{
	may_step unreadable 10
	refuses 0 'execute-only code cannot be saved' record -- "$GENERATE" secret
	report 3
	expect_match 'execute-only' err
}

no_code_saves_none()
{
	record --no-code -- "$GENERATE" rewrite
	report 3
	expect_match 'in no file, such as a JIT.*--no-code' err
}

# decodes_whole COMMAND...: the report has as many instructions as softcount, and perf no error.
decodes_whole()
{
	command -v "$1" > /dev/null || skip "$1 is not installed"
	may_step cold 100
	if [[ $1 == node || $1 == java ]]; then
		# Their compilers run in threads of their own, so timing decides what is rewritten.
		may_step_racy cold 20000
		may_step_racy instruction 2000
	fi
	may_step unreadable 100
	record --lossless -- "$PROGS/counting" count "$@" > output
	report 0 --depth=1
	expect_eq "$(< count)" \
		"$(awk '$4 != "counting" && !/;/ { n += $2 } END { printf "%.0f\n", n }' paths)" "instructions"
	perf script --show-mmap-events --itrace=e > perf.txt
	expect_no_match 'trace error' perf.txt
	expect_match 'MMAP2.*/perf.data$' perf.txt
}

pcre2_decodes_whole()
{
	seq 2000 > numbers
	decodes_whole grep -cP '^(\d)\d*\1$' numbers
	expect_eq 199 "$(< output)" "matches"
}

luajit_decodes_whole()
{
	decodes_whole luajit -e '
		local sum = 0
		for n = 1, 300 do
			while n ~= 1 do n = n % 2 == 0 and n / 2 or 3 * n + 1; sum = sum + 1 end
			if sum % 40 == 0 then jit.flush() end
		end
		print(sum)'
	expect_eq 14167 "$(< output)" "steps"
}

node_decodes_whole()
{
	need_long
	decodes_whole node -e '
		const length = n => n == 1 ? 0 : 1 + length(n % 2 ? 3 * n + 1 : n / 2)
		let sum = 0
		for (let n = 1; n <= 3000; n++)
			sum += length(n) + /^(\d)\d*\1$/.test(n)
		console.log(sum)'
	expect_eq 215362 "$(< output)" "the sum"
}

java_decodes_whole()
{
	need_long
	decodes_whole java -Xbatch -XX:+UseSerialGC -Xmx16m -cp "$PROGS" Collatz
	expect_eq '215063 caught' "$(xargs < output)" "the output"
}

a_replaced_program_decodes()
{
	cp "$GENERATE" program
	./program rewrite await rewrite &
	wait_until test -e ready
	cp "$CALLGRAPH" other
	mv other program
	attach --cache-all
	expect_both_find 3 2
	rm -r home
	report 0
	expect_calls 3 one
}

a_path_with_a_newline_decodes()
{
	local program=$'./new\nline'

	cp "$GENERATE" "$program"
	"$program" await one &
	wait_until test -e ready
	attach --no-buildid-cache
	expect_both_find 1 0
	(($(stat -c %s perf.data) < 256 * 1024)) || fail "the program was taken for missing"
}

a_program_that_is_deleted_during_the_recording_decodes()
{
	objcopy --remove-section=.note.gnu.build-id "$GENERATE" program
	record -- ./program await one &
	wait_until grep -qs "$PWD/program" perf.data
	rm program
	touch go
	wait $!
	report 0
	expect_calls 1 one
}

# Without root, the way to a memfd is through the process's own links.
a_program_in_a_memfd_decodes()
{
	invite_nobody
	set_sysctl perf_event_paranoid 2
	"${NOBODY[@]}" python3 -ISc 'import os, sys
fd = os.memfd_create("../../escape")
os.write(fd, sys.stdin.buffer.read())
os.execve(fd, ["program", "await", "one"], {})' < "$GENERATE" &
	wait_until test -e ready
	HOME=$PWD/home "${NOBODY[@]}" ./softpt record -q --cache-all -p $! &
	wait_until test -e perf.data
	touch go
	wait $!
	report 0
	expect_calls 1 one
	expect_eq "home/.debug/[saved]" "$(dirname home/.debug/*saved*/*)" "its place in the cache"
}

# It has a root, a /tmp and process IDs of its own, and is gone by the time of the report.
a_container_decodes_with_its_names()
{
	local target

	mkdir root
	unshare --mount --pid --fork sh -ec "mount -t tmpfs none root; mkdir root/tmp root/work
		cp $GENERATE root/program; cp $CALLGRAPH root/unused; mount --bind . root/work
		exec unshare --root=root --wd=/work /program idle named await named" > /dev/null &
	wait_until test -e ready
	target=$(pgrep -P $! -x program)
	attach --cache-all
	expect_both_find 1 0
	rm -r home
	report 0
	expect_calls 1 'named;(run;)?generated;one'
	(($(stat -c %s perf.data) < $(stat -c %s "$GENERATE") + 256 * 1024)) ||
		fail "a file that did not run was saved"
}

# The recorder is stopped meanwhile, so all that it gets is what the driver has sent.
a_container_that_is_gone_at_once_decodes()
{
	mkdir root
	cp "$GENERATE" root
	# shellcheck disable=SC2016
	record -- sh -c 'kill -STOP $PPID; unshare --root=root /generate one; kill -CONT $PPID'
	report 0
	expect_match ' generate$' paths
}

filters_work_on_overlayfs()
{
	grep -qw overlay /proc/filesystems || modprobe -d "${SOFTPT_KERNEL:-}/root" overlay ||
		skip "this kernel has no overlayfs"
	mkdir empty layer merged
	cp "$GENERATE" layer/program
	unshare --mount sh -ec "mount -t overlay -o lowerdir=$PWD/empty:$PWD/layer none merged
		exec merged/program await one" &
	wait_until test -e ready
	attach --filter=one
	report 0
	expect_eq "1 0" "$(sum 1 one) $(sum 1 'main|await')" "calls inside and outside the filter"
}

a_bundle_opens_without_the_files()
{
	objcopy --only-keep-debug "$GENERATE" program.debug
	objcopy --strip-all --add-gnu-debuglink=program.debug "$GENERATE" program
	record --bundle -o bundle -- ./program rewrite vdso named > map
	rm program program.debug "$(< map)"
	mv bundle moved
	report 0 moved
	expect_calls 4 one
	expect_calls 1 'named;(run;)?generated'
	expect_calls 1 '.*clock_gettime;.*clock_gettime'
}

perf_archive_carries_all()
{
	cp "$GENERATE" program
	export HOME=$PWD/home
	softpt record --quiet --cache-all -o original -- ./program rewrite vdso
	perf buildid-list -i original > list
	expect_eq "[vdso] original program" "$(sed 's,.*[ /],,' list | LC_ALL=C sort | xargs)" "the IDs"
	perf archive original > /dev/null
	rm -r program home
	mv original perf.data
	mkdir -p home/.debug
	tar -xf original.tar.bz2 -C home/.debug
	expect_both_find 3 2
}

# The first program is in place.  The second is a container's, and generates code.
the_cache_gets_only_what_is_in_place()
{
	export HOME=$PWD/home
	mkdir root
	cp "$CALLGRAPH" privileged
	chmod u+s privileged
	cp "$GENERATE" root
	record -- sh -c './privileged fib 1; unshare --root=root /generate rewrite await' &
	wait_until test -e root/ready
	wait_until grep -qsaP '/generate\x00' perf.data
	touch root/go
	wait $!
	find home/.debug -type f > cached
	expect_match /privileged/ cached
	expect_no_match 'generate|saved' cached
	expect_eq "" "$(find home/.debug ! -type l \( -perm -4000 -o -type d -perm /077 \))" "open"
	rm -r root home
	report 0
	expect_calls 3 one
}

copied_text_raw_files_and_threads_have_their_names()
{
	record -- "$GENERATE" copy patched usurp raw christen
	report 0
	expect_calls 1 'main;patched;one'
	expect_calls 1 'usurp;(run;)?\[generated\];two'
	expect_calls 1 'raw;(run;)?code\.bin\+0x0;one'
	expect_calls 1 'generate;.*;name_itself;one'
	expect_calls 1 'itself;.*;name_itself;two'
	expect_calls 1 'given;.*;await_name;two'
	report 0 --inline
	expect_calls 1 'itself;.*;name_itself;two'

	printf '\1' | dd of=code.bin bs=1 seek=1 conv=notrunc status=none
	touch -d yesterday code.bin
	report 3
	expect_match 'code.bin has changed' err
}

text_that_was_copied_before_the_attach_has_its_names()
{
	"$GENERATE" copy await patched &
	wait_until test -e ready
	attach
	report 0
	expect_calls 1 'patched;one'
}

# The times of the files say the opposite of the truth.
a_program_with_no_build_id_is_known_by_its_contents()
{
	objcopy --remove-section=.note.gnu.build-id "$GENERATE" program
	record -- ./program one
	touch -d tomorrow program
	expect_both_find 1 0
	objcopy --redefine-sym one=uno program
	touch -d yesterday program
	refuses 1 'program has changed since the recording' softpt report
}

the_map_is_saved_and_no_other_is_believed()
{
	# shellcheck disable=SC2016
	local map plant='map=/tmp/perf-$$.map; echo 20000000 2000 planted > $map; echo $map > name'

	map=$(record -- "$GENERATE" named)
	at_exit "rm -f $map"
	echo "20000000 6 impostor" > "$map"
	report 0
	expect_calls 1 'named;(run;)?generated'

	refuses 0 "map is another user's" \
		record -- sh -c "$plant; chown 65534 \$map; exec $GENERATE rewrite"
	at_exit "rm -f $(< name)"
	chown 0 "$(< name)"
	report 0
	expect_no_match planted paths

	refuses 0 'map is older than the process' \
		record -- sh -c "$plant; touch -d yesterday \$map; exec $GENERATE rewrite"
	at_exit "rm -f $(< name)"
	report 0
	expect_no_match planted paths
}

# This recording has no map of its own.
root_does_not_believe_another_users_map()
{
	local map=/tmp/perf-403.map

	zcat "$SELFTESTS/format2/plain.data.gz" > perf.data
	at_exit "rm -f $map"
	echo "10000000 10 planted" > "$map"
	report 0
	expect_calls 5 planted
	chown 65534 "$map"
	report 0
	expect_calls 5 '\[generated\]'
	expect_match "$map is another user's" err
}

a_cpu_that_comes_online_is_recorded()
{
	local online=/sys/devices/system/cpu/cpu1/online

	[[ -e $online ]] || skip "[one-cpu] CPU 1 cannot go offline"
	at_exit "echo 1 > $online"
	echo 0 > "$online"
	"$GENERATE" await one &
	wait_until test -e ready
	target=$!
	record -p "$target" &
	wait_until test -e perf.data
	echo 1 > "$online"
	taskset -cp 1 "$target" > /dev/null
	touch go
	wait $!
	expect_both_find 1 0
}

check_engines rewritten_code_decodes
check a_snapshot_has_its_code_and_the_vdso
check execute_only_code_is_named_and_not_saved
check no_code_saves_none
check pcre2_decodes_whole
check luajit_decodes_whole
check node_decodes_whole
check java_decodes_whole
check a_replaced_program_decodes
check a_path_with_a_newline_decodes
check a_program_that_is_deleted_during_the_recording_decodes
check a_program_in_a_memfd_decodes
check a_container_decodes_with_its_names
check a_container_that_is_gone_at_once_decodes
check filters_work_on_overlayfs
check a_bundle_opens_without_the_files
check perf_archive_carries_all
check the_cache_gets_only_what_is_in_place
check copied_text_raw_files_and_threads_have_their_names
check text_that_was_copied_before_the_attach_has_its_names
check a_program_with_no_build_id_is_known_by_its_contents
check the_map_is_saved_and_no_other_is_believed
check root_does_not_believe_another_users_map
check a_cpu_that_comes_online_is_recorded
finish
