# SPDX-License-Identifier: GPL-2.0
"""Turns measurements into tables."""
import math

from tools import TOOLS
from workloads import CPU_BOUND


def geomean(values):
    """None unless all of the values are known."""
    values = list(values)
    if not values or None in values:
        return None
    return math.exp(sum(map(math.log, values)) / len(values))


def divide(dividend, divisor):
    """None unless both are known."""
    return dividend / divisor if dividend is not None and divisor else None


def number(value):
    """Three digits or so."""
    if value is None:
        return "-"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


class Report:
    """results maps (workload, tool, share of the full input) to measure's figures."""

    def __init__(self, results, workloads, place):
        self.results = results
        self.workloads = workloads
        self.cpu_bound = [name for name in workloads if name in CPU_BOUND]
        self.place = place

    def figure(self, workload, tool, key, share=None):
        share = TOOLS[tool].share if share is None else share
        return self.results.get((workload, tool, share), {}).get(key)

    def slowdown(self, workload, tool, share=None):
        share = TOOLS[tool].share if share is None else share
        return divide(self.figure(workload, tool, "time", share),
                      self.figure(workload, "untraced", "time", share))

    def per_instruction(self, workload, tool, key):
        return divide(self.figure(workload, tool, key),
                      self.figure(workload, "count", "count", TOOLS[tool].share))

    def table(self, title, rows, with_mean=False):
        """rows maps a label to a function of the workload. Empty rows are left out."""
        with_mean = with_mean and bool(self.cpu_bound)
        lines = []
        for label, cell in rows.items():
            cells = [cell(name) for name in self.workloads]
            if with_mean:
                cells.append(geomean(map(cell, self.cpu_bound)))
            if any(value is not None for value in cells):
                lines.append([label] + [number(value) for value in cells])
        if lines:
            print(f"\n{title} [{self.place}]")
            for label, *cells in [[""] + self.workloads + ["CPU mean"] * with_mean] + lines:
                print(f"{label:<26}" + "".join(f"{cell:>10}" for cell in cells))

    def print_tables(self):
        def scaled(tool, key, unit):
            return lambda name: divide(self.figure(name, tool, key), unit)

        self.table("Time, as a multiple of untraced on the same input", {
            tool + ("" if TOOLS[tool].share == 1 else " (short input)"):
                lambda name, tool=tool: self.slowdown(name, tool)
            for tool in TOOLS if tool != "untraced"}, with_mean=True)
        self.table("The runs", {
            "untraced, ms": scaled("untraced", "time", 1e-3),
            "instructions, millions": scaled("count", "count", 1e6),
            "trace, MB": scaled("translate", "bytes", 1e6),
            "trace bytes/instruction":
                lambda name: self.per_instruction(name, "translate", "bytes"),
            "the same, compact": lambda name: self.per_instruction(name, "compact", "bytes"),
            **{f"{tool}, ns/instruction":
               lambda name, tool=tool: divide(self.per_instruction(name, tool, "time"), 1e-9)
               for tool in ("translate", "step")}})
        self.table("What the module did", {
            **{f"{tool}: {cost}": scaled(tool, cost, 1)
               for tool in ("translate", "record", "count", "sample")
               for cost in ("traps", "blocks", "steps")},
            **{f"sample: {cost} for each":
               lambda name, cost=cost: divide(self.figure(name, "sample", cost),
                                              self.figure(name, "sample", "samples"))
               for cost in ("traps", "steps")}})
        self.table("Peak resident memory, MiB", {
            **{tool: scaled(tool, "rss", 1 << 20) for tool in TOOLS},
            "code cache (sampled)":
                lambda name: scaled("translate", "cache", 1 << 20)(name) or None})
        self.table("Time, as a multiple of untraced, in other conditions", {
            "translate, 10 x the input": lambda name: self.slowdown(name, "translate", 10),
            "module idle": lambda name: divide(self.figure(name, "loaded", "time", 1),
                                               self.figure(name, "unloaded", "time", 1))})
