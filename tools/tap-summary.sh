#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# tap-summary.sh LOG...: list the failures and count the results; fails unless all passed.
# A program whose own results are nested in comments counts once for each of them.
# A skip is a failure unless selftests/expected-skips has it.

exec awk -v list="$(dirname "$0")/../selftests/expected-skips" '
function glob_to_regex(glob) {
	gsub(/[][\\.^$+?(){}|]/, "\\\\&", glob)
	gsub(/\*/, ".*", glob)
	return "^" glob "$"
}
function has_traits(wanted,    each, i) {
	for (i = split(wanted, each, ","); i > 0 && wanted != "*"; i--)
		if (sub(/^!/, "", each[i]) == (index(traits, " " each[i] " ") > 0))
			return 0
	return 1
}
function is_expected(reason,    i) {
	for (i = 0; i < rules; i++)
		if (test ~ rule_test[i] && reason ~ rule_reason[i] && has_traits(rule_where[i]))
			return 1
	return 0
}
function fail(line) {
	failed++
	print (guest ? guest : FILENAME) ": " (test ? test ": " : "") line
}
function count(line,    reason, where) {
	if (line ~ /^not ok/) {
		fail(line)
	} else if (match(line, /# SKIP */)) {
		reason = substr(line, RSTART + RLENGTH)
		if (is_expected(reason)) {
			skipped++
			return
		}
		fail("unexpected skip: " line)
		split(traits, where, " ")
		advice[(where[1] ? where[1] : "*") "\t\t" (test ? test : "*") "\t\t" reason]
	} else if (line !~ /# EMPTY$/) {
		passed++
	}
}
BEGIN {
	for (rules = 0; (getline < list) > 0; rules += NF && !/^#/) {
		rule_where[rules] = $1
		rule_test[rules] = glob_to_regex($2)
		reason = $0
		sub(/^[^ \t]+[ \t]+[^ \t]+[ \t]+/, "", reason)
		rule_reason[rules] = glob_to_regex(reason)
	}
}
/^# guest: / {
	guest = $3
}
/^# traits: / {
	traits = substr($0, 10) " "
	if ($3 == "host")
		guest = $3
}
/^# selftests: / {
	test = $3
	sub(/(_test)?(\.sh)?$/, "", test)
	nested = nested_failed = 0
}
/^# (not )?ok / {
	count(substr($0, 3))
	nested++
	nested_failed += /^# not/
}
/^(not )?ok / {
	if (/^not ok -/ || (/^not/ ? !nested_failed : !nested))
		count($0)
	nested = nested_failed = 0
	test = ""
}
END {
	for (line in advice) {
		if (!advised++)
			print "If such a skip is right, add its line to selftests/expected-skips:"
		print line
	}
	print passed + 0 " passed, " failed + 0 " failed" (skipped ? ", " skipped " skipped" : "")
	exit failed || !passed
}' "$@"
