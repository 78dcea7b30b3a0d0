#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""Measure softpt against its targets, with valgrind and qemu-user beside it.

Each traced run is a "softpt record" of the full trace, just after the module was loaded, so no
code is translated yet. The page cache is warm. stopwatch.py says what a time includes.
"""
import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from typing import Iterator, NamedTuple

import bench
import report
import scenarios
import workloads
from scenarios import PEERS, PREFIXES, SCENARIOS

Figures = dict[str, float]
# By scenario, tool and size.
Results = dict[tuple[str, str, int], Figures]


class Guest(NamedTuple):
    cpus: int
    counts_instructions: bool


TWO_CPUS, SIXTEEN_CPUS, EMULATED = Guest(2, True), Guest(16, True), Guest(2, False)


class Row(NamedTuple):
    """figure is "time", as a multiple of untraced, or one of those in figure_of()."""
    name: str
    title: str
    target: float
    scenario: str
    figure: str = "time"
    # None is the real CPU, where the scenario is a row of bench.py.
    guest: Guest | None = TWO_CPUS
    shows_reuse: bool = False


ROWS = [
    Row("cpus", "16 threads, 16 CPUs: blocks / one thread's", 1.5, "16 threads", "blocks",
        SIXTEEN_CPUS),
    Row("cpus", "the same: cache less logs / one thread's", 2, "16 threads", "memory",
        SIXTEEN_CPUS),
    Row("steps", "16 threads, 2 CPUs: steps", 200, "16 threads", "steps"),
    Row("gcc", "gcc -O2 -S of a few lines", 8, "gcc"),
    Row("python3", "python3 -c pass", 5, "python3"),
    Row("node", "node app.js", 6, "node"),
    Row("cc1plus", "cc1plus -O2 -g of an STL file", 4, "cc1plus"),
    Row("java", "java with C2", 4, "java"),
    Row("make", "make -j2", 5, "make", shows_reuse=True),
    Row("syscalls", "one-byte system calls", 2.5, "syscalls"),
    Row("subshells", "100 subshells", 4, "subshells", shows_reuse=True),
    Row("commands", "200 short commands", 2.7, "commands", shows_reuse=True),
    Row("bytes", "cache bytes for each instruction copied", 50, "python3, waiting", "bytes"),
    Row("emulated", "100 subshells, in emulated time", 4, "subshells", guest=EMULATED,
        shows_reuse=True),
    Row("emulated", "200 short commands, in emulated time", 2.7, "commands", guest=EMULATED,
        shows_reuse=True),
    Row("real", "real CPU, five CPU-bound programs: trace", 1.6, "translate", guest=None),
    Row("real", "the same: count", 1.25, "count", guest=None),
]
COLUMNS = ["softpt", "no reuse", *PEERS]


def parse_arguments() -> argparse.Namespace:
    names = list(dict.fromkeys(row.name for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rows", type=bench.names_among(names), default=names,
                        help=",".join(names))
    parser.add_argument("-a", "--alone", action="store_true",
                        help="leave out the peers, and softpt with reuse=0")
    parser.add_argument("-v", "--verbose", action="store_true",
                        help="print each run's seconds and the module's statistics")
    return parser.parse_args()


def size_for(scenario: str, tool: str) -> int:
    return (tool in PEERS and SCENARIOS[scenario].peer_size) or SCENARIOS[scenario].size


def runs_of(row: Row, alone: bool) -> Iterator[tuple[str, str, int]]:
    """The scenario, tool and size of each run that a row needs."""
    tools = ["softpt"]
    if row.shows_reuse and not alone:
        tools.append("no reuse")
    if row.figure == "time" and row.guest != EMULATED and not alone:
        tools += PEERS
    for scenario in ["1 thread"] * (row.figure in ("blocks", "memory")) + [row.scenario]:
        for tool in tools:
            yield scenario, "untraced", size_for(scenario, tool)
            yield scenario, tool, size_for(scenario, tool)


def job(name: str, argv: list[str], module: list[str] | None = None,
        waits: bool = False) -> dict[str, object]:
    """The arguments of stopwatch.run()."""
    return {"name": name, "argv": argv, "module": module, "waits": waits}


def jobs_for(runs: list[tuple[str, str, int]]) -> Iterator[dict[str, object]]:
    """First what reads the tools' and the programs' files into the page cache; then the runs."""
    for tool in dict.fromkeys(tool for _, tool, _ in runs):
        yield job("warm-up", [*PREFIXES[tool], "/bin/true"])
    for name in dict.fromkeys(name for name, _, _ in runs):
        command = SCENARIOS[name].command(0, False)
        if command != SCENARIOS[name].command(1, False):
            # The least input does not touch all of the program.
            yield job("warm-up", ["dd", f"if={command[0]}", "of=/dev/null", "bs=1M"])
        yield job("warm-up", command)
    parameters = os.environ.get("MODARGS", "").split()
    for name, tool, size in runs:
        yield job(f"{name}/{tool}/{size}",
                  PREFIXES[tool] + SCENARIOS[name].command(size, tool == "qemu"),
                  {"softpt": parameters, "no reuse": [*parameters, "reuse=0"]}.get(tool),
                  SCENARIOS[name].waits)


def boot(guest: Guest, runs: list[tuple[str, str, int]], scratch: str,
         stopwatch: str = "tools/bench/stopwatch.py") -> "subprocess.Popen[str]":
    scenarios.write_inputs(scratch)
    with open(os.path.join(scratch, "jobs"), "w", encoding="utf-8") as file:
        json.dump(list(jobs_for(runs)), file)
    settings = {"CPUS": str(guest.cpus), "ICOUNT": "0" if guest.counts_instructions else "",
                "ACCEL": "tcg", "THREADS": "single",
                # With nokaslr the kernel need not be decompressed.
                "APPEND": "pti=off nokaslr " + os.environ.get("APPEND", "")}
    return subprocess.Popen(
        [os.path.join(bench.TOP, "tools", "vm", "run.sh"),
         f"cp -r {shlex.quote(scratch)} {scenarios.INPUTS} && {stopwatch} {scenarios.INPUTS}/jobs"],
        env={"MEM": "3G", "TIMEOUT": "3600", **os.environ, **settings},
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def measure_in(guest: Guest, runs: list[tuple[str, str, int]], verbose: bool) -> Results:
    """The fastest counts, of a run that is listed more than once."""
    results: Results = {}
    outputs: dict[tuple[str, int], set[str]] = {}
    with tempfile.TemporaryDirectory(prefix="bench.", dir=os.path.dirname(bench.PROGRAMS)) as \
            scratch, boot(guest, runs, scratch) as machine:
        for result in map(json.loads, machine.stdout or []):
            if result["name"] == "warm-up":
                continue
            name, tool, size = result["name"].split("/")
            key, figures = (name, tool, int(size)), result["figures"]
            results[key] = min(results.get(key, figures), figures, key=lambda f: f["time"])
            # Hot.java ends with a time of its own.
            outputs.setdefault((name, size), set()).add(result["output"].partition("\nwarm=")[0])
            details = [f"{what}={value:g}" for what, value in figures.items() if value and verbose]
            print(f"bench: {name}, {tool}", *details, file=sys.stderr)
    if machine.returncode:
        sys.exit("bench: the guest failed")
    for (name, _), texts in outputs.items():
        if len(texts) > 1:
            sys.exit(f"bench: {name} did not print the same in each run")
    return results


def figure_of(row: Row, tool: str, results: Results) -> float | None:
    size = size_for(row.scenario, tool)
    run = results.get((row.scenario, tool, size))
    if not run:
        return None
    if row.figure == "time":
        return run["time"] / results[row.scenario, "untraced", size]["time"]
    if row.figure == "steps":
        return run["steps"]
    one = results.get(("1 thread", tool, size), {})
    if row.figure == "blocks":
        return run["blocks"] / one["blocks"]
    if "log_bytes" not in run:
        return None
    if row.figure == "memory":
        return (run["cache_bytes"] - run["log_bytes"]) / (one["cache_bytes"] - one["log_bytes"])
    # After a flush, the cache no longer holds all that was copied.
    return None if run["flushes"] else run["cache_bytes"] / run["instructions_copied"]


def guest_cells(guest: Guest, rows: list[Row],
                arguments: argparse.Namespace) -> dict[Row, list[float | None]]:
    runs = list(dict.fromkeys(run for row in rows for run in runs_of(row, arguments.alone)))
    results = measure_in(guest, runs * (1 if guest.counts_instructions else 2), arguments.verbose)
    return {row: [figure_of(row, tool, results) for tool in COLUMNS] for row in rows}


def real_cells(rows: list[Row], arguments: argparse.Namespace) -> dict[Row, list[float | None]]:
    tools = [row.scenario for row in rows] + ([] if arguments.alone else PEERS)
    with tempfile.TemporaryDirectory(prefix="softpt-bench.") as scratch:
        runner = bench.Bench(argparse.Namespace(rows=tools, workloads=workloads.CPU_BOUND,
                                                size=1000, repeats=2, verbose=arguments.verbose),
                             scratch)
        runner.run()
    table = report.Report(runner.results, workloads.CPU_BOUND, "")
    means = {tool: report.geomean(table.slowdown(name, tool) for name in workloads.CPU_BOUND)
             for tool in tools}
    return {row: [means[row.scenario], None, *map(means.get, PEERS)] for row in rows}


def print_table(cells: dict[Row, list[float | None]]) -> None:
    def line(name: str, title: str, texts: list[str]) -> None:
        print(f"{name:<10}{title:<43}" + "".join(f"{text:>9}" for text in texts))

    print("\nTimes are multiples of untraced: in instructions, unless the row says otherwise.")
    line("", "", [COLUMNS[0], "target", "met", *COLUMNS[1:]])
    for row, (ours, *others) in cells.items():
        verdict = "unknown" if ours is None else "yes" if ours <= row.target else "NO"
        line(row.name, row.title,
             [report.number(ours), f"{row.target:g}", verdict, *map(report.number, others)])
    print(f"This took {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]):.0f} CPU seconds.")


def main() -> None:
    arguments = parse_arguments()
    chosen = [row for row in ROWS if row.name in arguments.rows]
    cells: dict[Row, list[float | None]] = {}
    for guest in dict.fromkeys(row.guest for row in chosen):
        rows = [row for row in chosen if row.guest == guest]
        cells |= guest_cells(guest, rows, arguments) if guest else real_cells(rows, arguments)
    print_table(cells)


if __name__ == "__main__":
    main()
