# SPDX-License-Identifier: GPL-2.0
"""The whole runs that targets.py measures, and the commands that make up each."""
import os
import shlex
import subprocess
from typing import Callable, NamedTuple

import tools
import workloads
from bench import PROGRAMS

QEMU = "/usr/bin/qemu-x86_64"
# What comes before the command. "no reuse" is softpt with the module parameter reuse=0.
RECORD = ["softpt", "record", "--lossless", "-o", "/tmp/perf.data", "--"]
PREFIXES: dict[str, list[str]] = {
    "untraced": [], "softpt": RECORD, "no reuse": RECORD,
    "valgrind": tools.TOOLS["valgrind"].wrapper, "qemu": [QEMU]}
PEERS = ["valgrind", "qemu"]


class Scenario(NamedTuple):
    """command takes a size, of which 0 is the least, and whether qemu-user runs it.

    qemu-user lets a new program run natively, so the command has to start its children under it.
    """
    command: Callable[[int, bool], list[str]]
    size: int = 1
    # The peers start afresh in each process, so a few processes give their ratio.
    peer_size: int | None = None
    waits: bool = False


def gcc(qemu: bool) -> list[str]:
    """qemu-user does not search PATH for the assembler."""
    return ["/usr/bin/gcc", "-B/usr/bin/", "-wrapper", QEMU] if qemu else ["/usr/bin/gcc"]


def cc1plus(size: int, _qemu: bool) -> list[str]:
    program = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    return [program, "-quiet", "-fpreprocessed", "-O2", "-g", "-frandom-seed=1", "-o", "-",
            "stl.ii" if size else os.devnull]


def java(size: int, _qemu: bool) -> list[str]:
    """With -Xbatch the program waits for C1 and C2, so each run compiles the same methods."""
    return ["/usr/bin/java", "-Xbatch", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", ".",
            "Hot", str(size)]


def make(size: int, qemu: bool) -> list[str]:
    return ["/usr/bin/make", "-Bsj2", "-C", "project",
            "CC=" + shlex.join([QEMU] * qemu + gcc(qemu)),
            "OBJECTS=" + " ".join(f"{name}.o" for name in "abcd"[:max(size, 1)])]


def loop(count: int, body: str) -> list[str]:
    return ["/bin/bash", "-c", f"for ((i = 0; i < {max(count, 1)}; i++)); do {body}; done"]


def threads(count: int) -> Scenario:
    return Scenario(lambda size, _: ["./threads", str(count), workloads.QUERIES % size],
                    size=1000, waits=True)


SCENARIOS = {
    "1 thread": threads(1),
    "16 threads": threads(16),
    "gcc": Scenario(lambda _, qemu: [*gcc(qemu), "-O2", "-S", "-o", "-", "small.c"]),
    "python3": Scenario(lambda *_: ["/usr/bin/python3", "-c", "pass"]),
    "python3, waiting": Scenario(
        lambda *_: ["/usr/bin/python3", "-uc", "import os; os.write(1, b'\\n'); os.read(0, 1)"],
        waits=True),
    "node": Scenario(lambda *_: ["/usr/bin/node", "app.js"]),
    "cc1plus": Scenario(cc1plus),
    "java": Scenario(java, size=20000),
    "make": Scenario(make, size=4, peer_size=1),
    "syscalls": Scenario(lambda size, _: ["./syscalls", str(size)], size=100000),
    "subshells": Scenario(lambda size, _: loop(size, "echo $(echo $i)"), size=100, peer_size=20),
    "commands": Scenario(lambda size, qemu: loop(size, f"{QEMU * qemu} /bin/echo $i"),
                         size=200, peer_size=10),
}


def write_inputs(directory: str) -> None:
    """Fills the directory in which the commands run."""
    subprocess.run(["cp", *(os.path.join(workloads.SOURCES, name)
                            for name in ("small.c", "app.js")),
                    *(os.path.join(PROGRAMS, name)
                      for name in ("threads", "syscalls", "Hot.class", "stl.ii")),
                    directory], check=True)
    workloads.small_project(directory)
