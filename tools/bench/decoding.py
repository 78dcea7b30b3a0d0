#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""Time softpt report on this CPU, against perf's decoder and against callgrind."""
import argparse
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time

import tools
import workloads
from bench import PROGRAMS, TOP, place

SOFTPT = os.path.join(TOP, "build", "tools", "softpt", "softpt")
PIECE = 64 << 10


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-w", "--workload", choices=workloads.CPU_BOUND, default="sqlite3")
    parser.add_argument("-s", "--size", type=float, default=200, help="as for bench.py")
    parser.add_argument("-n", "--repeats", type=int, default=3, help="the fastest run counts")
    parser.add_argument("-i", "--input", help="a recording of that workload, made earlier")
    arguments = parser.parse_args()
    if arguments.size <= 0 or arguments.repeats < 1:
        parser.error("the size and the number of repeats must be positive")
    return arguments


def cpu_time(command, repeats=1):
    """User and system time. Its output goes nowhere."""
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    times = []
    for _ in range(repeats):
        before = used()
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            sys.exit(f"bench: {shlex.join(command[:2])} failed")
        times.append(used() - before)
    return min(times)


def elapsed_time(commands, repeats=1):
    """Until all have ended, when they start together and share two CPUs."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    times = []
    for _ in range(repeats):
        start = time.monotonic()
        running = [subprocess.Popen(command, stdout=subprocess.DEVNULL,
                                    preexec_fn=lambda: os.sched_setaffinity(0, cpus))
                   for command in commands]
        for process in running:
            if process.wait():
                sys.exit(f"bench: {shlex.join(process.args[:2])} failed")
        times.append(time.monotonic() - start)
    return min(times)


def record(command, scratch):
    """In a guest, which can write only in the checkout."""
    script, path = os.path.join(scratch, "record.sh"), os.path.join(scratch, "perf.data")
    with open(script, "w", encoding="utf-8") as file:
        file.write(shlex.join(["softpt", "record", "--lossless", "-o", "/tmp/perf.data", "--",
                               *command]) + f" > /dev/null && cp /tmp/perf.data {shlex.quote(path)}")
    if subprocess.run([os.path.join(TOP, "tools", "vm", "run.sh"), shlex.join(["sh", script])],
                      check=False).returncode:
        sys.exit("bench: the guest made no recording")
    return path


def measure(arguments, scratch):
    command = workloads.command(arguments.workload, arguments.size, PROGRAMS, scratch)
    for name in command[0], "perf", "valgrind", SOFTPT:
        if not shutil.which(name):
            sys.exit(f"bench: {name} is missing; 'make bench' installs and builds it")
    command[0] = shutil.which(command[0])
    recording = arguments.input or record(command, scratch)
    traced = [os.path.join(PROGRAMS, "measure"),
              *tools.options("translate", arguments.workload, command[0], False, PROGRAMS),
              os.devnull, *command]
    # The test bench has no recorder, whose work is to write the trace in pieces of this size.
    save = ["dd", f"if={recording}", f"of={scratch}/copy", f"bs={PIECE}", "status=none"]
    # softpt profile needs the module. So its three parts run side by side here: the program, a
    # copy of the trace as the recorder makes one, and the decoder, up to the finished file.
    profile = [traced, ["dd", f"if={recording}", "of=/dev/null", f"bs={PIECE}", "status=none"],
               [SOFTPT, "report", "-o", f"{scratch}/bench.pprof", recording]]
    return os.path.getsize(recording), {
        "traced run": cpu_time(traced, arguments.repeats),
        "saving the trace": cpu_time(save, arguments.repeats),
        "softpt report": cpu_time([SOFTPT, "report", recording], arguments.repeats),
        "softpt report --format=flat":
            cpu_time([SOFTPT, "report", "--format=flat", recording], arguments.repeats),
        "perf script --itrace=e": cpu_time(["perf", "script", "--itrace=e", "-i", recording]),
        "run and profile, elapsed on 2 CPUs": elapsed_time(profile, arguments.repeats),
        "callgrind": cpu_time(tools.TOOLS["callgrind"].wrapper + command),
    }


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="bench.", dir=os.path.join(TOP, "build")) as scratch:
        size, times = measure(arguments, scratch)
    ours = times["traced run"] + times["saving the trace"] + times["softpt report"]
    print(f"\nDecoding {size / 2**20:.0f} MiB of {arguments.workload}'s trace, seconds [{place()}]")
    for label, seconds in times.items():
        print(f"{label:<38}{seconds:8.2f}")
    print(f"{'perf script / report':<38}"
          f"{times['perf script --itrace=e'] / times['softpt report']:8.1f}")
    print(f"{'callgrind / (run + saving + report)':<38}{times['callgrind'] / ours:8.1f}")
    print(f"{'callgrind / (run and profile)':<38}"
          f"{times['callgrind'] / times['run and profile, elapsed on 2 CPUs']:8.1f}")


if __name__ == "__main__":
    main()
