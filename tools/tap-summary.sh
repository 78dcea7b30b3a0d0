#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# tap-summary.sh LOG...: list the failures and count the results; fails unless all passed.
# A program whose own results are nested in comments counts once for each of them.

exec awk '
function count(line) {
	if (line ~ /^not ok/) {
		failed++
		print FILENAME ": " line
	} else if (line ~ /# SKIP/) {
		skipped++
	} else {
		passed++
	}
}
/^# (not )?ok / {
	count(substr($0, 3))
	nested++
	nested_failed += /^# not/
}
/^(not )?ok / {
	if (/^not/ ? !nested_failed : !nested)
		count($0)
	nested = nested_failed = 0
}
END {
	print passed + 0 " passed, " failed + 0 " failed" (skipped ? ", " skipped " skipped" : "")
	exit failed || !passed
}' "$@"
