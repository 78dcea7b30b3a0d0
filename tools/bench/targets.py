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


class Run(NamedTuple):
    scenario: str
    tool: str
    size: int

    def argv(self) -> list[str]:
        return PREFIXES[self.tool] + SCENARIOS[self.scenario].command(self.size,
                                                                      self.tool == "qemu")


Figures = dict[str, float]
# With what the run printed.
Outcome = tuple[Run, str, Figures]
Results = dict[Run, Figures]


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
    Row("emulated", "100 subshells, in emulated time", 4, "subshells", guest=EMULATED),
    Row("emulated", "200 short commands, in emulated time", 2.7, "commands", guest=EMULATED),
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
    parser.add_argument("-e", "--emulate-peers", action="store_true",
                        help="count the peers' instructions in the guest too, which is slow")
    parser.add_argument("-v", "--verbose", action="store_true",
                        help="print each run's seconds and the module's statistics")
    return parser.parse_args()


def size_for(scenario: str, tool: str) -> int:
    return (tool in PEERS and SCENARIOS[scenario].peer_size) or SCENARIOS[scenario].size


def runs_of(rows: list[Row], tools: list[str]) -> list[Run]:
    """What the rows need of these tools, each after the untraced run to compare it with."""
    runs = []
    for row in rows:
        applies = {"softpt": True, "no reuse": row.shows_reuse,
                   **dict.fromkeys(PEERS, row.figure == "time" and row.guest != EMULATED)}
        for scenario in ["1 thread"] * (row.figure in ("blocks", "memory")) + [row.scenario]:
            for tool in filter(applies.get, tools):
                size = size_for(scenario, tool)
                runs += [Run(scenario, "untraced", size), Run(scenario, tool, size)]
    return list(dict.fromkeys(runs))


def job(name: str, argv: list[str], module: list[str] | None = None,
        waits: bool = False) -> dict[str, object]:
    """The arguments of stopwatch.run()."""
    return {"name": name, "argv": argv, "module": module, "waits": waits}


def jobs_for(runs: list[Run]) -> Iterator[dict[str, object]]:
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
    for run in runs:
        yield job(f"{run.scenario}, {run.tool}", run.argv(),
                  {"softpt": parameters, "no reuse": [*parameters, "reuse=0"]}.get(run.tool),
                  SCENARIOS[run.scenario].waits)


def boot(guest: Guest, runs: list[Run], scratch: str,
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
         f"cp -r {shlex.quote(scratch)} /tmp/inputs && {stopwatch} /tmp/inputs/jobs"],
        env={"MEM": "3G", "TIMEOUT": "3600", **os.environ, **settings},
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def run_in(guest: Guest, runs: list[Run]) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory(prefix="bench.", dir=os.path.dirname(bench.PROGRAMS)) as \
            scratch, boot(guest, runs, scratch) as machine:
        results = (result for result in map(json.loads, machine.stdout or [])
                   if result["name"] != "warm-up")
        for result, run in zip(results, runs):
            yield run, result["output"], result["figures"]
    if machine.returncode:
        sys.exit("bench: the guest failed")


def cpu_seconds() -> float:
    """Of all children that have ended."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run_here(runs: list[Run]) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory(prefix="softpt-bench.") as scratch:
        scenarios.write_inputs(scratch)
        for run in runs:
            for _ in range(5 if run.tool == "untraced" else 1):
                argv, before = run.argv(), cpu_seconds()
                output = subprocess.check_output(argv, cwd=scratch, text=True)
                yield run, output, {"time": cpu_seconds() - before}


def collect(outcomes: Iterator[Outcome], place: str, verbose: bool) -> Results:
    """Checks the outputs. Of a run that was repeated, the fastest counts."""
    results: Results = {}
    outputs: dict[tuple[str, int], set[str]] = {}
    for run, output, figures in outcomes:
        if verbose or run not in results:
            print(f"bench: {place}: {run.scenario}, {run.tool}",
                  *(f"{what}={value:g}" for what, value in figures.items() if value and verbose),
                  file=sys.stderr)
        results[run] = min(results.get(run, figures), figures, key=lambda f: f["time"])
        # Hot.java ends with a time of its own.
        outputs.setdefault((run.scenario, run.size), set()).add(output.partition("\nwarm=")[0])
    for (scenario, _), texts in outputs.items():
        if len(texts) > 1:
            sys.exit(f"bench: {scenario} did not print the same in each run")
    return results


def figure_of(row: Row, tool: str, results: Results) -> float | None:
    size = size_for(row.scenario, tool)
    run = results.get(Run(row.scenario, tool, size))
    if not run:
        return None
    if row.figure == "time":
        return run["time"] / results[Run(row.scenario, "untraced", size)]["time"]
    if row.figure == "steps":
        return run["steps"]
    one = results.get(Run("1 thread", tool, size), {})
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
    tools = ["softpt"] if arguments.alone else COLUMNS
    here = [tool for tool in tools if tool in PEERS and not arguments.emulate_peers]
    runs = runs_of(rows, [tool for tool in tools if tool not in here])
    inside = collect(run_in(guest, runs * (1 if guest.counts_instructions else 2)),
                     f"{guest.cpus} CPUs", arguments.verbose)
    outside = collect(run_here(runs_of(rows, here)), "real CPU", arguments.verbose)
    return {row: [figure_of(row, tool, outside if tool in here else inside) for tool in COLUMNS]
            for row in rows}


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


def print_table(cells: dict[Row, list[float | None]], emulate_peers: bool) -> None:
    def line(name: str, title: str, texts: list[str]) -> None:
        print(f"{name:<10}{title:<43}" + "".join(f"{text:>9}" for text in texts))

    print("\nTimes are multiples of untraced: in instructions, unless the row says otherwise.")
    if not emulate_peers:
        print("The peers' are in CPU time, on the real CPU.")
    line("", "", [COLUMNS[0], "target", "met", *COLUMNS[1:]])
    for row, (ours, *others) in cells.items():
        verdict = "unknown" if ours is None else "yes" if ours <= row.target else "NO"
        line(row.name, row.title,
             [report.number(ours), f"{row.target:g}", verdict, *map(report.number, others)])
    print(f"This took {cpu_seconds():.0f} CPU seconds.")


def main() -> None:
    arguments = parse_arguments()
    chosen = [row for row in ROWS if row.name in arguments.rows]
    cells: dict[Row, list[float | None]] = {}
    for guest in dict.fromkeys(row.guest for row in chosen):
        rows = [row for row in chosen if row.guest == guest]
        cells |= guest_cells(guest, rows, arguments) if guest else real_cells(rows, arguments)
    print_table(cells, arguments.emulate_peers)


if __name__ == "__main__":
    main()
