#!/usr/bin/python3 -BS
# SPDX-License-Identifier: GPL-2.0
"""stopwatch.py JOBS: the half of targets.py that runs in a guest.

Runs the commands that the JSON file JOBS lists, in its directory, and prints a line of JSON for
each. A command's time runs from its exec to its exit, or under "softpt record" to the recorder's
exit, when the whole trace is in the file. Time in which every CPU is idle is left out. With
ICOUNT=0, what remains is the instructions of all CPUs together, in user and kernel mode.
"""
import json
import os
import re
import subprocess
import sys

TRACING = "/sys/kernel/tracing"
STATISTICS = "/sys/kernel/debug/softpt"
EVENTS = "power:cpu_idle sched:sched_process_exec sched:sched_process_exit"
EVENT = re.compile(r"-(\d+) +\[(\d+)\] \S+ +([\d.]+): (\w+): (\S+)")
LEAVES_IDLE = "state=4294967295"


def read(path: str) -> str:
    with open(path, encoding="ascii", errors="replace") as file:
        return file.read()


def set_tracing(name: str, value: str) -> None:
    with open(os.path.join(TRACING, name), "w", encoding="ascii") as file:
        file.write(value)


def statistics() -> dict[str, float]:
    texts = {entry.name: read(entry.path).strip()
             for entry in os.scandir(STATISTICS) if entry.is_file()}
    return {name: int(text) for name, text in texts.items() if text.isdigit()}


def times(trace: str, pid: int) -> dict[str, float]:
    """The busy and the idle seconds of the command that we started as pid."""
    running: set[str] = set()
    seconds = {"time": 0.0, "idle": 0.0}
    started, previous = False, 0.0
    for task, cpu, stamp, event, detail in EVENT.findall(trace):
        if started:
            seconds["time" if running else "idle"] += float(stamp) - previous
        previous = float(stamp)
        if event == "cpu_idle" and detail != LEAVES_IDLE:
            running.discard(cpu)
        else:
            running.add(cpu)
        if event == "sched_process_exec" and not detail.endswith("/softpt"):
            started = True
        if event == "sched_process_exit" and int(task) == pid and started:
            return seconds
    sys.exit("bench: the kernel's trace lacks the command's exec or exit")


def reload_module(parameters: list[str]) -> None:
    """Leaves no translated code for the next command, and the statistics at zero."""
    # The last references are dropped asynchronously.
    subprocess.run(["timeout", "20", "sh", "-c",
                    "until rmmod softpt 2>/dev/null; do sleep 0.05; done"], check=True)
    subprocess.run(["insmod", os.environ["SOFTPT_KO"], *parameters], check=True)


def run(name: str, argv: list[str], module: list[str] | None, waits: bool) -> dict[str, object]:
    """A command that waits does so for the end of its input, after one line of output."""
    if module is not None:
        reload_module(module)
    set_tracing("trace", "")
    set_tracing("tracing_on", "1")
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, cwd=os.path.dirname(sys.argv[1])) as process:
        assert process.stdout
        line = process.stdout.readline() if waits else b""
        alive = statistics() if waits else None
        output, errors = process.communicate()
    set_tracing("tracing_on", "0")
    if process.returncode:
        sys.exit(f"{errors.decode()}bench: {name} ended with status {process.returncode}")
    figures = times(read(os.path.join(TRACING, "trace")), process.pid)
    if module is not None:
        figures |= alive or statistics()
    if os.path.exists("/tmp/perf.data"):
        figures["recording_bytes"] = os.path.getsize("/tmp/perf.data")
        os.remove("/tmp/perf.data")
    return {"name": name, "output": (line + output).decode(), "figures": figures}


def main() -> None:
    set_tracing("tracing_on", "0")
    set_tracing("trace_clock", "mono")
    set_tracing("set_event", EVENTS)
    for job in json.loads(read(sys.argv[1])):
        print(json.dumps(run(**job)), flush=True)


if __name__ == "__main__":
    main()
