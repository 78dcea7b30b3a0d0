#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""test.py [--list] [NAME]...: run the named tests, or all that this kind of run has, in as many
guests at once as there are cores. The settings come from the environment; see "make help".
With --list, print each guest's tests instead.
"""
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from plan import TOP, Guest, Job, PlanError, make_plan
from verdict import RESULT, Verdict, judge, selects

# run-tests.sh starts its own lines with this character, the record separator.
MARK = "\x1e"
GUEST_KIB = 2_500_000


def count_workers() -> int:
    """How many guests the host has cores and memory for."""
    meminfo = Path("/proc/meminfo").read_text()
    fit = int(meminfo.split("MemAvailable:")[1].split()[0]) // GUEST_KIB
    return max(1, min(fit, int(os.environ.get("JOBS") or len(os.sched_getaffinity(0)))))


def lists_cases(arguments: list[str]) -> bool:
    return "-l" in arguments or "-h" in arguments


def without_passes(lines: list[str]) -> Iterator[str]:
    """A test's output, less the results of its passed cases and what those printed."""
    held: list[str] = []
    for line in lines:
        held.append(line)
        if match := RESULT.match(line):
            yield from held if match[1] else []
            held = []
    yield from held


class Report:
    """Prints and logs each result as it comes, and keeps the list of what has yet to pass."""

    def __init__(self, log: Path, unpassed: set[str], verbose: bool) -> None:
        self.log, self.unpassed, self.verbose = log, unpassed, verbose
        self.verdicts: dict[Job, Verdict] = {}
        self.failures: list[str] = []
        self.seconds: dict[str, float] = {}
        self.start = time.monotonic()
        self.lock = threading.RLock()
        self.save_unpassed()

    def save_unpassed(self) -> None:
        self.log.with_suffix(".failed").write_text("".join(f"{job}\n" for job in self.unpassed))

    def write(self, lines: list[str]) -> None:
        with self.lock, self.log.open("a") as log:
            log.writelines(line + "\n" for line in lines)

    def say(self, text: str, details: list[str] | None = None) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.start), 60)
        text = f"[{minutes:2}:{seconds:02}] {text}"
        with self.lock:
            self.write([text])
            print(*([] if self.verbose else details or []), text, sep="\n", flush=True)

    def fail(self, text: str, lines: list[str], jobs: list[Job]) -> None:
        """A failure that is no single test's. FAILED=1 will run @jobs again."""
        with self.lock:
            self.failures.append(text)
            self.write(lines)
            self.say(f"FAIL {text}", lines)
            self.unpassed.update(map(str, jobs))
            self.save_unpassed()

    def add(self, job: Job, verdict: Verdict, lines: list[str], seconds: float) -> None:
        with self.lock:
            self.verdicts[job] = verdict
            self.seconds[str(job)] = seconds
            self.write([f"==== {job}", *lines])
            self.say(f"{'FAIL' if verdict.failures else 'ok':4} {job.guest.name:12} "
                     f"{job.test.name:18} {seconds:4.0f} s  {verdict.passed} passed"
                     + (f", {verdict.skipped} skipped" if verdict.skipped else ""),
                     list(without_passes(lines)) if verdict.failures else [])
            for text in verdict.failures:
                self.failures.append(f"{job}: {text}")
                self.say(f"FAIL {job}: {text}")
            for text in verdict.warnings:
                self.say(f"note {job}: {text}")
            if not verdict.failures:
                self.unpassed.discard(str(job))
                self.save_unpassed()

    def sum_up(self, again: str) -> bool:
        passed = sum(verdict.passed for verdict in self.verdicts.values())
        skipped = sum(verdict.skipped for verdict in self.verdicts.values())
        if len(self.seconds) > 10:
            slowest = Counter(self.seconds).most_common(10)
            self.say("slowest: " + ", ".join(f"{job} {took:.0f} s" for job, took in slowest))
        self.say(f"the whole output is in {os.path.relpath(self.log, TOP)}")
        lines = [f"FAIL {text}" for text in self.failures]
        if self.failures and self.unpassed:
            lines.append(f"To run only what failed, with the same settings: FAILED=1 {again}")
        lines.append(f"{passed} passed, {len(self.failures)} failed"
                     + (f", {skipped} skipped" if skipped else ""))
        self.write(lines)
        print(*lines, sep="\n")
        return passed > 0 and not self.failures


class Queue:
    """A guest's jobs, as files in the checkout. Several copies of the guest can share them,
    since run-tests.sh claims job N by creating the directory taken/N.
    """

    def __init__(self, jobs: list[Job], folder: Path, arguments: list[str]) -> None:
        self.guest, self.jobs, self.folder = jobs[0].guest, jobs, folder
        self.copies = 0
        (folder / "taken").mkdir(parents=True)
        for number, job in enumerate(jobs):
            (folder / str(number)).write_text("\0".join(job.command(arguments)))

    def waiting(self) -> int:
        return len(self.jobs) - len(os.listdir(self.folder / "taken"))


class Runner:
    def __init__(self, queues: list[Queue], report: Report, arguments: list[str]) -> None:
        self.queues, self.report, self.arguments = queues, report, arguments
        self.lock = threading.Lock()
        self.build_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        # The Makefile has built the modules for the user's kernel.
        self.built = {os.environ["KERNEL"]: True}
        self.running: dict[Job, float] = {}

    def next_copy(self) -> tuple[Queue, int] | None:
        """The next guest or, once all have started, a further copy of one that is behind."""
        with self.lock:
            # The host's tests share build/, so they cannot run side by side.
            ready = [queue for queue in self.queues if not queue.copies] or \
                [queue for queue in reversed(self.queues)
                 if queue.guest.name != "host" and queue.waiting() > 2 * queue.copies]
            if not ready:
                return None
            ready[0].copies += 1
            return ready[0], ready[0].copies

    def environment(self, guest: Guest, copy: int) -> dict[str, str]:
        env = {**os.environ, **guest.settings}
        if guest.name == "host":
            return env
        env["APPEND"] = f"{guest.settings.get('APPEND', '')} {os.environ.get('APPEND', '')}"
        if not env.get("TIMEOUT"):
            env["TIMEOUT"] = "21600" if env["KERNEL"] == "debug" or env.get("LONG") else "3600"
        name = f"console-{self.report.log.stem}-{guest.name}-{copy}.log"
        env["LOG"] = str(self.report.log.with_name(name))
        return env

    def build_modules(self, env: dict[str, str]) -> bool:
        kernel = env["KERNEL"]
        with self.build_locks[kernel]:
            if kernel not in self.built:
                start = time.monotonic()
                # W= is for the user's kernel: another's headers have warnings of their own.
                make = subprocess.run(
                    ["nice", "make", "-s", "-C", TOP, "guest-module", "test-modules"],
                    env={**env, "W": ""}, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT, errors="replace")
                self.built[kernel] = not make.returncode
                if make.returncode:
                    self.report.fail(f"the build for KERNEL={kernel}", [make.stdout], [])
                else:
                    self.report.write(make.stdout.splitlines())
                    self.report.say(f"built for KERNEL={kernel} in "
                                    f"{time.monotonic() - start:.0f} s")
            return self.built[kernel]

    def boot(self, queue: Queue, env: dict[str, str]) -> list[Job]:
        """Runs a guest until the queue is empty or the guest dies. Returns the jobs it took."""
        command = [str(TOP / "tools/vm/run-tests.sh"), str(queue.folder)]
        if queue.guest.name != "host":
            tests = shlex.quote(str(TOP / "build/selftests"))
            command = [str(TOP / "tools/vm/run.sh"), f"cd {tests} && {shlex.join(command)}"]
        taken: list[Job] = []
        job = None
        traits: set[str] = set()
        lines: list[str] = []

        def finish(job: Job, status: int, complaint: str) -> None:
            narrowed = bool(self.arguments or env.get("ONLY"))
            verdict = Verdict() if lists_cases(self.arguments) else \
                judge(job, lines, status, traits, narrowed)
            verdict.failures += [complaint] if complaint else []
            self.report.add(job, verdict, lines, time.monotonic() - self.running.pop(job))

        with subprocess.Popen(command, env=env, cwd=TOP, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              errors="replace") as guest:
            for line in guest.stdout or []:
                text, _, message = line.rstrip("\n").partition(MARK)
                if text or not message:
                    lines.append(text)
                    if self.report.verbose:
                        print(text, flush=True)
                verb, *words = message.split(" ")
                if verb == "traits":
                    traits = set(filter(None, words))
                elif verb == "start":
                    self.report.write(lines)
                    job, lines = queue.jobs[int(words[0])], []
                    taken.append(job)
                    self.running[job] = time.monotonic()
                elif verb == "end" and job:
                    finish(job, int(words[0]), " ".join(words[1:]))
                    job, lines = None, []
        if job:
            finish(job, 0, f"the guest died in this test, with status {guest.returncode}")
        elif guest.returncode:
            # Any of its tests may have caused a leak, or left the module in use.
            self.report.fail(f"{queue.guest.name}: the guest ended with status "
                             f"{guest.returncode}", lines, taken)
        return taken

    def run_guest(self, queue: Queue, copy: int) -> None:
        env = self.environment(queue.guest, copy)
        if not self.build_modules(env):
            return
        start = time.monotonic()
        taken: list[Job] = []
        # A guest that dies takes only its current test with it.
        while queue.waiting() and (more := self.boot(queue, env)):
            taken += more
        failed = sum(str(job) in self.report.unpassed for job in taken)
        self.report.say(f"guest {queue.guest.name}: {len(taken)} tests in "
                        f"{time.monotonic() - start:.0f} s, {failed} failed")

    def work(self) -> None:
        while found := self.next_copy():
            self.run_guest(*found)

    def run(self, workers: int) -> None:
        threads = [threading.Thread(target=self.work, daemon=True) for _ in range(workers)]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(120)
                for job, start in list(self.running.items()):
                    if (seconds := time.monotonic() - start) > 300:
                        self.report.say(f"note {job}: still running after {seconds:.0f} s")
        for queue in self.queues:
            if left := [job for job in queue.jobs if job not in self.report.verdicts]:
                names = " ".join(job.test.name for job in left)
                self.report.fail(f"{queue.guest.name}: these did not run: {names}", [], left)


def unmatched_choices(report: Report, arguments: list[str]) -> Iterator[str]:
    """The user's choices of cases that chose none, which the kselftest harness lets pass."""
    def cases(scripts: bool) -> list[str]:
        return [case for job, verdict in report.verdicts.items() for case in verdict.cases
                if job.test.is_script == scripts]

    if os.environ.get("ONLY") and not cases(scripts=True):
        yield f"ONLY={os.environ['ONLY']} matches no case of a script"
    for option, name in re.findall(r"(?<!\S)(-[tfvr]) ?(\S+)", " ".join(arguments)):
        if not any(selects(name, case) for case in cases(scripts=False)):
            yield f"{option} {name} matches no case"


def main(words: list[str]) -> bool:
    env = dict(os.environ)
    if not env.get("KERNEL"):
        raise PlanError("set KERNEL=, or use make test")
    run = env.get("PLAN") or ("long" if env.get("LONG") else "quick")
    build = TOP / "build" / env["KERNEL"]
    log = Path(env.get("TEST_LOG") or build / ("ci.log" if run == "ci" else "test.log")).resolve()
    names = [word for word in words if word != "--list"]
    failed_file = log.with_suffix(".failed")
    failed = set(failed_file.read_text().splitlines() if failed_file.exists() else [])

    if env.get("FAILED"):
        names = names or sorted(job.split()[1] for job in failed)
    jobs = make_plan(run, names, env)
    if env.get("FAILED") and not (jobs := [job for job in jobs if str(job) in failed]):
        raise PlanError(f"FAILED=1: {os.path.relpath(failed_file, TOP)} lists no such test")
    if "--list" in words:
        print(*(f"{job} {job.choice}".rstrip() for job in jobs), sep="\n")
        return True

    # A run of some tests keeps the others' failures, and in CI, their output.
    is_part = bool(names or env.get("GUESTS"))
    if not (is_part and run == "ci"):
        log.unlink(missing_ok=True)
    arguments = shlex.split(env.get("ARGS", ""))
    verbose = bool(arguments or env.get("V")) or len(jobs) == 1
    build.mkdir(parents=True, exist_ok=True)
    report = Report(log, set(map(str, jobs)) | (failed if is_part else set()), verbose)
    # In the checkout, which is where a guest can write.
    with tempfile.TemporaryDirectory(prefix="test.", dir=build) as work:
        queues = [Queue([job for job in jobs if job.guest == guest], Path(work, guest.name),
                        arguments) for guest in dict.fromkeys(job.guest for job in jobs)]
        # Guests that run at once would mix their lines.
        Runner(queues, report, arguments).run(1 if verbose else count_workers())
    if lists_cases(arguments):
        return not report.failures
    for text in unmatched_choices(report, arguments):
        report.fail(text, [], [])
    return report.sum_up(".ci/run" if run == "ci" else "make test")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        sys.exit(0 if main(sys.argv[1:]) else 1)
    except PlanError as error:
        sys.exit(f"softpt: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
