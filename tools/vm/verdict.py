# SPDX-License-Identifier: GPL-2.0
"""Judges what one test has printed: its TAP results, its skips and its bounds on steps."""
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from plan import WHOLE, Job, script_case_regex

KSFT_SKIP = 4
RESULT = re.compile(r"(not )?ok \d+ (.*?)(?: # SKIP ?(.*))?$")
SKIPPED_PROGRAM = re.compile(r"1\.\.0 # SKIP ?(.*)")
# From may_step, in selftests/lib/fallbacks.c and fallbacks.sh.
BOUND = re.compile(r"# may_step (\S+) (\w+) bound=(\d+) count=(\d+)$")
# A count below this is noise: any script's case may have so many steps with no bound at all.
NOISE = 50


@dataclass
class Verdict:
    passed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    cases: list[str] = field(default_factory=list)


def version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def skip_is_declared(reason: str, traits: set[str]) -> bool:
    """Whether the reason starts with a condition in brackets that this guest meets."""
    if match := re.match(r"\[linux(<|>=)(\d+\.\d+)\]", reason):
        kernels = [version(t.removeprefix("linux-")) for t in traits if t.startswith("linux-")]
        return any((kernel < version(match[2])) == (match[1] == "<") for kernel in kernels)
    if match := re.match(r"\[(!?)([\w-]+)\]", reason):
        return (match[2] in traits | {"any"}) != bool(match[1])
    return False


def selects(name: str, case: str) -> bool:
    """Whether the kselftest harness's -t, -f, -v or -r NAME selects FIXTURE.VARIANT.TEST."""
    return name == case or name in case.split(".")


def bounds_in_use(lines: list[str]) -> Iterator[re.Match[str]]:
    """A case prints its bounds before its result. One that skips shows nothing about them, and
    nor does one under the step engine, which has no fallbacks.
    """
    held = []
    for line in lines:
        # 32-bit code is always stepped, so the machine's C library decides that count.
        if (bound := BOUND.match(line)) and bound[2] != "compat":
            held.append(bound)
        elif result := RESULT.match(line):
            if result[3] is None and not re.search(r"\.step\.|\(step\)$", result[2]):
                yield from held
            held = []


def judge_bounds(lines: list[str], verdict: Verdict) -> None:
    """A call of may_step can serve many cases, so the one that comes closest to it counts."""
    closest: dict[tuple[str, str], tuple[float, int, int]] = {}
    for match in bounds_in_use(lines):
        call, bound, count = (match[1], match[2]), int(match[3]), int(match[4])
        seen = (bound / max(count, NOISE), bound, count)
        closest[call] = min(seen, closest.get(call, seen))
    for (place, reason), (slack, bound, count) in closest.items():
        text = f"{place}: may_step allows {bound} steps for '{reason}', and the count is {count}"
        advice = f"lower it to about {3 * max(count, NOISE)}, or use may_step_racy"
        if slack > 10:
            verdict.failures.append(f"loose bound: {text}; {advice}")
        elif slack > 5 and bound > 10 * NOISE:
            verdict.warnings.append(f"nearly a loose bound: {text}")


def judge(job: Job, lines: list[str], status: int, traits: set[str], narrowed: bool) -> Verdict:
    """@narrowed: the user has chosen cases, perhaps all in another test."""
    verdict = Verdict()

    def skip(what: str, reason: str) -> None:
        if skip_is_declared(reason, traits):
            verdict.skipped += 1
        else:
            verdict.failures.append(f"{what}: undeclared skip: {reason}; this guest's traits "
                                    f"are {' '.join(sorted(traits))}")

    for match in filter(None, map(RESULT.match, lines)):
        verdict.cases.append(match[2].strip())
        if match[1]:
            verdict.failures.append(match[2])
        elif match[3] is not None:
            skip(match[2], match[3])
        else:
            verdict.passed += 1

    whole_skip = next(filter(None, map(SKIPPED_PROGRAM.match, lines)), None)
    if whole_skip and status == KSFT_SKIP:
        skip("all cases", whole_skip[1])
        return verdict
    if not verdict.cases and any(line.startswith("1..0") for line in lines):
        if not narrowed:
            verdict.failures.append("it ran no case")
        return verdict
    if (status or not verdict.cases) and not verdict.failures:
        verdict.failures.append(f"it ended with status {status} after {len(verdict.cases)} cases")

    for name in job.choice.cases:
        if not any(re.match(script_case_regex(name), case) if job.test.is_script
                   else selects(name, case) for case in verdict.cases):
            verdict.failures.append(f"{name}, which its tag names, matches no case")
    # Only a whole run that has passed shows how many steps a bound has to allow.
    if job.choice == WHOLE and not narrowed and not verdict.failures:
        judge_bounds(lines, verdict)
    return verdict
