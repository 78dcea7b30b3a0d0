#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow
# A server and two runtimes that compile as they go are translated, and give the same output as
# untraced. Stepping them would take hours. They are the group "runtimes" of tools/packages.txt.
. "$(dirname "$0")/lib/tap.sh"
. "$SELFTESTS/lib/softpt.sh"

TRACED=("$PROGS/traced" translate)

need()
{
	command -v "$1" > /dev/null || skip "$1 is not installed"
	# Of many millions of instructions. Threads and handlers start cold, as does changed code.
	may_step_racy cold 2000
	may_step_racy instruction 1000
}

# runs_as_untraced OUTPUT COMMAND...
runs_as_untraced()
{
	"${@:2}" > untraced
	expect_eq "$1" "$(xargs < untraced)" "the untraced output"
	"${TRACED[@]}" "${@:2}" > traced
	diff untraced traced
}

# serve [PREFIX...]: starts a server, and prints its answers to some 300 requests.
serve()
{
	local ask=(redis-cli -s socket) server

	"$@" ./redis-server --port 0 --unixsocket socket --save '' >&2 &
	server=$!
	at_exit "kill $server 2> /dev/null"
	wait_until "${ask[@]}" ping >&2
	{
		seq -f 'incrby total %g' 100
		seq 100 | sed 's/.*/zadd ranks -& name&/'
		seq -f 'rpush queue %g' 100
		cat <<-'END'
			zrange ranks 0 2 withscores
			sort queue desc limit 0 3
			eval "return redis.sha1hex(redis.call('get', 'total'))" 0
			incr queue
		END
	} | timeout 600 "${ask[@]}"
	timeout 600 "${ask[@]}" shutdown nosave
	wait "$server"
}

redis_serves_as_untraced()
{
	# The package redis-server is this link, and a service that the host has no use for.
	need redis-check-rdb
	ln -s "$(command -v redis-check-rdb)" redis-server
	serve > untraced
	expect_match '^5050$' untraced
	serve "${TRACED[@]}" > traced
	diff untraced traced
}

node_runs_as_untraced()
{
	need node
	runs_as_untraced '215063 1500 RangeError' node --v8-pool-size=1 -e '
		function length(n) {
			let steps = 0
			for (; n != 1; steps++)
				n = n % 2 ? 3 * n + 1 : n / 2
			return steps
		}
		const numbers = Array.from({ length: 3000 }, (_, i) => i + 1)
		const say = value => require("fs").writeSync(1, value + "\n")

		say(numbers.reduce((sum, n) => sum + length(n), 0))
		say(numbers.filter(n => /[02468]$/.test(n)).length)
		try { (function deeper() { deeper() })() } catch (error) { say(error.name) }'
}

java_runs_as_untraced()
{
	need java
	runs_as_untraced '215063 caught' java -Xbatch -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
		-XX:CompileCommand=quiet '-XX:CompileCommand=compileonly,Collatz::*' \
		-Xmn2m -Xmx16m -XX:-UsePerfData -cp "$PROGS" Collatz
}

check redis_serves_as_untraced
check node_runs_as_untraced
check java_runs_as_untraced
finish
