# SPDX-License-Identifier: GPL-2.0
"""The ways to run a workload: untraced, under softpt, and under its peers."""
import os
import struct
from typing import NamedTuple

import workloads


class Tool(NamedTuple):
    """One row of the results."""
    share: float = 1        # of the full input; slow tools get less
    repeated: bool = True   # the slow ones run once
    driver: list = None     # measure's options, where the module is loaded
    bench: str = None       # the test bench's mode, where it is not
    wrapper: list = None    # a command that runs the workload: a peer, or a recorder
    outer: list = None      # a command that runs measure, and so is not timed itself
    only: list = None       # the workloads, if not all


def valgrind(tool, *options, share=1, only=None):
    """A valgrind tool that leaves no file."""
    output = [] if tool == "none" else [f"--{tool}-out-file=/dev/null"]
    return Tool(share, False, wrapper=["valgrind", "-q", "--vgdb=no", "--log-file=/dev/null",
                                       "--trace-children=yes", f"--tool={tool}", *output,
                                       *options], only=only)


# perf's default packets, and no loss.
TERMS = "pt,tsc,mtc,mtc_period=3,psb_period=3,lossless"
# In a guest, this is on tmpfs.
RECORDING = "/tmp/softpt-bench.data"


def sampler(bench, *options):
    """Samples of instructions: by perf in a guest, else in this mode of the test bench."""
    return Tool(driver=[], bench=bench, only=workloads.CPU_BOUND,
                outer=["perf", "record", "-N", "--no-bpf-event", "-o", RECORDING,
                       "-e", "softcount/instructions,translate/u", *options, "--"])


TOOLS = {
    "untraced": Tool(wrapper=[]),
    "translate": Tool(driver=["-t", TERMS + ",branch,translate"], bench="trace"),
    "compact": Tool(driver=["-t", TERMS + ",branch,translate,compact"], bench="compact"),
    "snapshot": Tool(driver=["-st", TERMS.replace("lossless", "branch,translate")],
                     only=workloads.CPU_BOUND),
    "record": Tool(wrapper=["softpt", "record", "-o", RECORDING, "--"], only=workloads.CPU_BOUND),
    "count": Tool(driver=["-c", "instructions,translate"], bench="count"),
    "sample": sampler("sample"),
    "branches": sampler("branches", "-c", "1000003", "-b"),
    "stack": sampler("stack", "-c", "1000003", "--call-graph", "lbr"),
    "filtered": Tool(driver=["-t", TERMS + ",branch,translate"], bench="filter",
                     only=workloads.ONE_THREAD),
    "branch=0": Tool(driver=["-t", TERMS + ",translate"], only=workloads.ONE_THREAD),
    "step": Tool(0, False, driver=["-t", TERMS + ",branch,step"], only=workloads.ONE_THREAD),
    "valgrind": valgrind("none"),
    "cachegrind": valgrind("cachegrind", "--cache-sim=no", only=workloads.ONE_THREAD),
    "callgrind": valgrind("callgrind", share=0.2, only=workloads.ONE_THREAD),
    # It runs a child's new program natively.
    "qemu": Tool(1, False, wrapper=["qemu-x86_64"],
                 only=[name for name in workloads.ALL if name not in ("commands", "make")]),
    # It cannot record the C library's vector instructions, so it gets work() of "calls".
    "gdb": Tool(0, False, wrapper=["gdb", "-batch-silent", "-nx", "-ex", "break work",
                                   "-ex", "run", "-ex", "record full", "-ex", "finish",
                                   "-ex", "record stop", "-ex", "continue", "--args"],
                only=["calls"]),
}


def applies(name, workload, in_guest):
    """Can this tool run this workload here?"""
    tool = TOOLS[name]
    if (tool.only and workload not in tool.only) or (name == "record" and not in_guest):
        return False
    return tool.wrapper is not None or (tool.driver if in_guest else tool.bench) is not None


def entry_filter(path):
    """An address filter for a program's first instruction, so that all else is outside."""
    with open(path, "rb") as file:
        head = file.read(4096)
    entry, table = struct.unpack_from("<QQ", head, 24)
    size, count = struct.unpack_from("<HH", head, 54)
    for i in range(count):
        kind, _, offset, address, _, length = struct.unpack_from("<IIQQQQ", head, table + i * size)
        if kind == 1 and address <= entry < address + length:
            return f"filter {entry - address + offset:#x}/1@{os.path.realpath(path)}"
    raise ValueError(f"{path} has no entry point")


def options(name, workload, program, in_guest, programs):
    """measure's options for running a program under a tool."""
    tool = TOOLS[name]
    if tool.wrapper is not None:
        return []
    if not in_guest:
        return ["-e", f"LD_PRELOAD={programs}/testbench.so", "-e", f"SOFTPT_BENCH={tool.bench}"]
    return (tool.driver + (["-f", entry_filter(program)] if name == "filtered" else []) +
            (["-a"] if workload not in workloads.ONE_THREAD else []))
