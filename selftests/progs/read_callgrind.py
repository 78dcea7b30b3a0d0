#!/usr/bin/python3 -S
# SPDX-License-Identifier: GPL-2.0
"""read_callgrind.py FILE SOURCE: prints what a Callgrind file has for the lines of SOURCE.

"self", function, line, instructions
"call", function, line, callee, calls, instructions
"""
import collections
import re
import sys

KINDS = {"fl": "file", "fi": "file", "fe": "file", "cfi": "file", "cfl": "file",
         "fn": "function", "cfn": "function", "ob": "object", "cob": "object"}

names, now, calls, line = {}, {}, None, 0
counts = collections.defaultdict(lambda: [0, 0])
with open(sys.argv[1], encoding="utf-8") as profile:
    for text in profile.read().splitlines():
        if named := re.fullmatch(r"(\w+)=\((\d+)\)(?: (.*))?", text):
            field, number, name = named.groups()
            now["fl" if field in ("fi", "fe") else field] = names.setdefault(
                (KINDS[field], number), name)
        elif text.startswith("calls="):
            calls = int(text[len("calls="):].split()[0])
        elif re.match(r"[0-9*+-]", text):
            position, cost = text.split()[-2:]
            if position != "*":
                line = int(position) + (line if position[0] in "+-" else 0)
            if now["fl"].endswith(sys.argv[2]):
                key = ("call", now["fn"], line, now["cfn"]) if calls else ("self", now["fn"], line)
                counts[key][0] += calls or 0
                counts[key][1] += int(cost)
            calls = None
for key, (calls, cost) in sorted(counts.items()):
    print(*key, *[calls][:calls], cost)
