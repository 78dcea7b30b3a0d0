#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""Measure softpt and its peers: the driver in a guest, or else the user-space test bench."""
import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile

import tools
import workloads
from report import Report
from tools import TOOLS

TOP = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
PROGRAMS = os.path.join(TOP, "build", "tools", "bench")
IN_GUEST = "SOFTPT_KO" in os.environ
# Rows that are not tools: the module's idle cost, a longer run, opening a counter,
# forged logs, and the kernel's trace. The last three run no workload.
OWN_PROGRAM_ROWS = ["open", "hostile", "kernel"]
EXTRA_ROWS = ["idle", "long"] + OWN_PROGRAM_ROWS
WORKLOADS = workloads.ALL if IN_GUEST else workloads.ONE_THREAD


def names_among(known):
    """An argument type: a comma-separated list."""
    def parse(text):
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"no '{name}'; choose from {','.join(known)}")
        return text.split(",")
    return parse


def parse_arguments():
    rows = list(TOOLS) + EXTRA_ROWS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-w", "--workloads", type=names_among(WORKLOADS), default=WORKLOADS,
                        help=",".join(WORKLOADS))
    parser.add_argument("-r", "--rows", type=names_among(rows), default=rows, help=",".join(rows))
    parser.add_argument("-s", "--size", type=float, default=100 if IN_GUEST else 400,
                        help="of the inputs: about the milliseconds that a real CPU needs")
    parser.add_argument("-n", "--repeats", type=int, default=3, help="the fastest run counts")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each measurement")
    arguments = parser.parse_args()
    if arguments.size <= 0 or arguments.repeats < 1:
        parser.error("the size and the number of repeats must be positive")
    return arguments


def place():
    """Where the figures are taken."""
    with open("/proc/cpuinfo", encoding="ascii") as file:
        model = next(line for line in file if line.startswith("model name")).split(":")[1].strip()
    if IN_GUEST:
        kind = "guest" if "SOFTPT_ACCEL" in os.environ else "this machine"
        return f"{kind}, {os.cpu_count()} x {model}, Linux {platform.release()}, wall time"
    return f"user-space test bench, {os.cpu_count()} x {model}, CPU time"


def load_module(*parameters):
    subprocess.run(["insmod", os.environ["SOFTPT_KO"], *parameters], check=True)


class Bench:
    """Takes the measurements that Report wants."""

    def __init__(self, arguments, scratch):
        self.arguments = arguments
        self.scratch = scratch
        self.results = {}
        self.outputs = {}

    def local_copy(self, program):
        """Off a guest's shared file system, which is slow. Java has to find its other files."""
        name = os.path.basename(program).replace("redis-check-rdb", "redis-server")
        copy = os.path.join(self.scratch, name)
        if name == "java":
            return program
        return copy if os.path.exists(copy) else shutil.copy(program, copy)

    def check_output(self, workload, tool, share, path):
        """Returns the time that the workload has taken of itself once warm, if it does that."""
        with open(path, "rb") as file:
            output, _, warm = file.read().partition(b"\nwarm=")
        if self.outputs.setdefault((workload, share), output) != output:
            sys.exit(f"bench: {workload} printed something else under {tool}")
        return float(warm) if warm else None

    def measure(self, workload, tool, share, label=None):
        size = self.arguments.size * share
        program, *arguments = workloads.command(workload, size, PROGRAMS, self.scratch)
        outer, wrapper = (IN_GUEST and TOOLS[tool].outer) or [], TOOLS[tool].wrapper or []
        for name in [program] + outer[:1] + wrapper[:1]:
            if not shutil.which(name):
                sys.exit(f"bench: {name} is missing; 'make bench' installs and builds it")
        program = self.local_copy(shutil.which(program))
        output = os.path.join(self.scratch, "output")
        with subprocess.Popen([*outer, os.path.join(PROGRAMS, "measure"),
                               *tools.options(tool, workload, program, IN_GUEST, PROGRAMS),
                               output, *wrapper, program, *arguments],
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
            latency = workloads.ask_redis(size, self.scratch) if workload == "redis" else None
            said = run.stdout.read()
        if run.returncode:
            sys.exit(f"{said}bench: {workload} failed under {tool}")
        warm = self.check_output(workload, tool, share, output)

        figures = {key: float(value) for key, value in re.findall(r"(\w+)=([\d.]+)", said)}
        if outer:
            figures["samples"] = int(re.search(r"(\d+) samples", said)[1])
        if tools.RECORDING in outer + wrapper:
            figures["bytes"] = os.path.getsize(tools.RECORDING)
            os.remove(tools.RECORDING)
        if IN_GUEST and tool == "filtered" and not figures["bytes"]:
            sys.exit(f"bench: the address filter did not match {program}")
        # A guest's CPU time leaves out the recorder's, and is no steadier than its clock.
        figures["time"] = latency or warm or figures["wall" if IN_GUEST else "cpu"]
        if self.arguments.verbose:
            print(workload, label or tool, share,
                  *(f"{key}={value:g}" for key, value in figures.items()), file=sys.stderr)
        key = workload, label or tool, share
        self.results[key] = min(self.results.get(key, figures), figures, key=lambda f: f["time"])

    def compare(self, workload, names, share, turns=None):
        """The tools take turns, so that a busy spell of the machine hits all of them."""
        for turn in range(min(turns or self.arguments.repeats, self.arguments.repeats)):
            for name in ["untraced"] + names:
                # A first run also reads the tool's files, which is most of a run of ls.
                if not turn or TOOLS[name].repeated or (workload == "ls" and turn == 1):
                    self.measure(workload, name, share)

    def run_tools(self, workload):
        names = [name for name in TOOLS if name in self.arguments.rows and name != "untraced" and
                 tools.applies(name, workload, IN_GUEST)]
        if set(self.arguments.rows) <= set(OWN_PROGRAM_ROWS):
            return
        for share in sorted({1} | {TOOLS[name].share for name in names}, reverse=True):
            self.compare(workload, [name for name in names if TOOLS[name].share == share], share)
        if "step" in names:
            self.measure(workload, "count", TOOLS["step"].share)

    def run_idle(self, workload):
        for _ in range(self.arguments.repeats):
            subprocess.run(["rmmod", "softpt"], check=True)
            self.measure(workload, "untraced", 1, "unloaded")
            load_module()
            self.measure(workload, "untraced", 1, "loaded")

    def run(self):
        rows, chosen = self.arguments.rows, self.arguments.workloads
        for workload in chosen:
            print(f"bench: {workload}", file=sys.stderr)
            self.run_tools(workload)
        if "long" in rows and "calls" in chosen:
            self.compare("calls", ["translate"], 10, turns=2)
        if "idle" in rows and IN_GUEST:
            for workload in sorted({"calls", "syscalls"} & set(chosen)):
                self.run_idle(workload)


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="softpt-bench.") as scratch:
        bench = Bench(arguments, scratch)
        bench.run()
    for group in workloads.ONE_THREAD, workloads.REAL:
        chosen = [name for name in arguments.workloads if name in group]
        Report(bench.results, chosen, place()).print_tables()
    if "open" in arguments.rows and IN_GUEST:
        print(f"\nOpening and closing a counter, microseconds [{place()}]", flush=True)
        subprocess.run([os.path.join(PROGRAMS, "open_close")], check=True)
    if "kernel" in arguments.rows and IN_GUEST:
        print(f"\nThe kernel's side of a system call [{place()}]", flush=True)
        subprocess.run(["rmmod", "softpt"], check=True)
        load_module("kernel=1")
        subprocess.run([os.path.join(PROGRAMS, "kernel_steps")], check=True)
    if "hostile" in arguments.rows and not IN_GUEST:
        print("\nLongest leave and entry for a forged log, and the log's size "
              f"[{place()}]", flush=True)
        if subprocess.run([os.path.join(PROGRAMS, "hostile")], check=False).returncode:
            sys.exit("bench: the forged logs could not be timed")


if __name__ == "__main__":
    main()
