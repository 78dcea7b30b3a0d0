#!/usr/bin/python3 -S
# SPDX-License-Identifier: GPL-2.0
"""judge_by_ftrace.py FTRACE TIMELINE KALLSYMS: does the timeline have, in order, what ftrace saw?

FTRACE is the function tracer's output for one thread, with the events sys_exit and sched_switch.
For each system call in TIMELINE, this prints its name, how many functions ftrace saw in it, and
how many the timeline has. It fails at the first that is missing.
"""
import json
import re
import sys

SYSCALL = re.compile(r"__(?:x64|do)_sys_(\w+)")
LINE = re.compile(r"\[\d+\] (\S+) +[\d.]+: (\S+)(?: \[\w+\])?(?: <-(\S+))?")
# What calls a handler, before and after the flags say that one is running.
ENTRY = re.compile(r"asm_|sysvec_|common_interrupt|exc_|irqentry_|_*irq_exit")
# The driver bounds its steps with interrupts off, and while another task needs the CPU. The
# function tracer takes most of them.
MAX_WITH_IRQS_OFF = 25
MAX_WITH_NEED_RESCHED = 100


def followed(lines, own):
    """Yields the flags and name of each line that is in none of the gaps of kernel.rst."""
    in_gap, until_irqs_on = set(), False
    for flags, name, parent in lines:
        until_irqs_on &= flags[0] in "dD"
        if not parent:
            yield flags, name
        elif (until_irqs_on or flags[2] != "." or name == "__traceiter_sched_switch" or
              ENTRY.match(parent) or parent in in_gap or parent in own):
            in_gap.add(name)
            until_irqs_on = flags[0] in "dD"
        else:
            in_gap.clear()
            yield flags, name


def ftrace_calls(file, own):
    """Yields the functions of each system call."""
    call, irqs_off, need_resched = None, 0, 0
    for flags, name in followed((line.groups() for line in map(LINE.search, file) if line), own):
        if name in ("sys_exit:", "__traceiter_sys_exit"):
            if call:
                yield call
            call = None
        elif not name.endswith(":"):
            irqs_off = irqs_off + 1 if flags[0] in "dD" else 0
            need_resched = need_resched + 1 if flags[1] != "." else 0
            if call is None and SYSCALL.match(name):
                call = []
            if (call is not None and irqs_off <= MAX_WITH_IRQS_OFF and
                    need_resched <= MAX_WITH_NEED_RESCHED):
                call.append(name)


def timeline_calls(file):
    call = None
    for event in json.load(file)["traceEvents"]:
        if event["ph"] != "B":
            continue
        name = event["name"].removesuffix(" [k]")
        if name.startswith("__x64_sys_") or (call is None and SYSCALL.match(name)):
            if call:
                yield call
            call = []
        if call is not None:
            call.append(name)
    if call:
        yield call


with open(sys.argv[3], encoding="utf-8") as symbols:
    own = {line.split()[2] for line in symbols if line.endswith("[softpt]\n")}
with open(sys.argv[1], encoding="utf-8") as ftrace, open(sys.argv[2], encoding="utf-8") as timeline:
    traced = list(timeline_calls(timeline))
    chosen = {call[0] for call in traced}
    seen = [call for call in ftrace_calls(ftrace, own) if call[0] in chosen]

if [call[0] for call in seen] != [call[0] for call in traced]:
    sys.exit(f"ftrace saw {[call[0] for call in seen]}, but not {[call[0] for call in traced]}")
for theirs, ours in zip(seen, traced):
    rest = iter(ours)
    for index, function in enumerate(theirs):
        if function not in rest:
            sys.exit(f"{theirs[0]} lacks {function}, after {theirs[max(index - 8, 0):index]}")
    print(theirs[0], len(theirs), len(ours))
