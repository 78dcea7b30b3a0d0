# SPDX-License-Identifier: GPL-2.0
"""Decides which guest runs which cases, from the tests' tags and the table in "guests"."""
import re
import shlex
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
RUNS = ("quick", "long", "ci")
TAG_LINE = re.compile(r"^(?:#|//) tags:(.*)$", re.MULTILINE)
TAG = re.compile(r"\s*([\w-]+)(?:\(([^()]+)\))?")


class PlanError(Exception):
    """A mistake in a tag, in the table, or in what the user asked for."""


@dataclass(frozen=True)
class Choice:
    """The cases that a tag's parentheses choose. The default is all of them."""
    cases: tuple[str, ...] = ()
    translate_only: bool = False

    def __str__(self) -> str:
        return " ".join(("translate",) * self.translate_only + self.cases)


WHOLE = Choice()


def script_case_regex(case: str) -> str:
    """A script's case is its function and arguments, which a tag joins with colons."""
    return "^" + case.replace(".", "[.]").replace(":", " ").replace("*", ".*") + "( |$)"


@dataclass(frozen=True)
class Test:
    name: str
    path: Path
    tags: dict[str, Choice] = field(compare=False)

    @property
    def is_script(self) -> bool:
        return self.path.suffix == ".sh"


@dataclass(frozen=True)
class Guest:
    name: str
    runs: tuple[str, ...]
    tags: tuple[str, ...]
    settings: dict[str, str] = field(compare=False)

    def choice(self, test: Test) -> Choice | None:
        return next((test.tags[tag] for tag in self.tags if tag in test.tags), None)


@dataclass(frozen=True)
class Job:
    guest: Guest
    test: Test
    choice: Choice

    def __str__(self) -> str:
        return f"{self.guest.name} {self.test.name}"

    def command(self, arguments: list[str]) -> list[str]:
        """For env(1). A guest runs it in build/selftests."""
        if not self.test.is_script:
            # The kselftest harness obeys the first option that matches a case.
            options = ["-V", "step"] if self.choice.translate_only else []
            options += [word for case in self.choice.cases for word in ("-t", case)]
            return [f"./{self.test.path.stem}", *options, *arguments]
        settings = ["EXCEPT=[(]step[)]$"] if self.choice.translate_only else []
        if self.choice.cases:
            settings.append("ONLY=" + "|".join(map(script_case_regex, self.choice.cases)))
        program = self.test.path if self.guest.name == "host" else f"./{self.test.path.name}"
        return [*settings, str(program), *arguments]


def read_guests() -> list[Guest]:
    guests = []
    for line in (TOP / "tools/vm/guests").read_text().replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if not words:
            continue
        if len(words) < 3 or set(words[1].split(",")) - set(RUNS) or \
           not all("=" in word for word in words[3:]):
            raise PlanError(f"tools/vm/guests: expected NAME RUNS TAGS [SETTING=VALUE]...: {line}")
        guests.append(Guest(words[0], tuple(words[1].split(",")), tuple(words[2].split(",")),
                            dict(word.split("=", 1) for word in words[3:])))
    return guests


def name_of(path: Path) -> str:
    return path.stem.removesuffix("_test")


def read_test(path: Path, guests: list[Guest]) -> Test:
    """Refuses a tag that no guest takes, and the name of a case that the file lacks."""
    where = path.relative_to(TOP)
    source = path.read_text()
    text = " ".join(TAG_LINE.findall(source)) or "default"
    if TAG.sub("", text).strip():
        raise PlanError(f"{where}: expected tags such as 'slow quick(CASE...)', not: {text}")
    known = sorted({tag for guest in guests for tag in guest.tags})
    identifiers = set(re.findall(r"\w+", TAG_LINE.sub("", source)))
    tags = {}
    for tag, inside in TAG.findall(text):
        if tag not in known:
            raise PlanError(f"{where}: no guest takes the tag {tag}; there are: {' '.join(known)}")
        words = inside.split()
        tags[tag] = Choice(tuple(w for w in words if w != "translate"), "translate" in words)
        for case in tags[tag].cases:
            if not any(fnmatchcase(word, case.split(":")[0]) for word in identifiers):
                raise PlanError(f"{where}: the tag {tag} names {case}, which is no case there")
    return Test(name_of(path), path, tags)


def find_tests(names: list[str], guests: list[Guest]) -> list[Test]:
    """The named tests, or all. The slow ones come first, so that a run ends on short ones."""
    folder = TOP / "selftests"
    # unit_test.sh runs the programs of its folder.
    paths = sorted(folder.glob("*/*_test.sh"))
    paths += sorted(set(folder.glob("*/*_test.c")) - set(folder.glob("unit/*")))
    groups = {"packaging": [path for path in paths if path.parent.name == "packaging"],
              "guest": [path for path in paths if path.parent.name not in ("packaging", "unit")]}
    chosen = [] if names else paths
    for name in names:
        found = groups.get(name) or [
            path for path in paths
            if any(fnmatchcase(form, name) for form in (name_of(path), path.stem, path.name))]
        if not found:
            raise PlanError(f"TESTS={name}: no such test in selftests/")
        chosen += found
    tests = [read_test(path, guests) for path in dict.fromkeys(chosen)]
    return tests if names else sorted(tests, key=lambda test: "slow" not in test.tags)


def home_of(test: Test, guests: list[Guest]) -> str:
    """The guest that runs a test whole when it is asked for by name."""
    names = [guest.name for guest in guests if guest.choice(test) == WHOLE]
    return min(names, key=lambda name: name != "main", default="")


def can_run(guest: Guest, user: dict[str, str]) -> bool:
    """Whether the guest's settings agree with the user's."""
    nested = guest.settings.get("ACCEL") == "nested"
    if user.get("CPU") and (nested or "CPU" in guest.settings):
        return False
    return not (nested and user["KERNEL"] == "debug")


def make_plan(run: str, names: list[str], user: dict[str, str]) -> list[Job]:
    """The jobs of a kind of run, narrowed to the named tests and by the user's settings."""
    if run not in RUNS:
        raise PlanError(f"PLAN={run}: expected quick, long or ci")
    table = read_guests()
    tests = find_tests(names, table)
    # Each guest's row for this run or, since the user may ask for any guest, its first.
    rows = {guest.name: guest for guest in table if run in guest.runs}
    for guest in table:
        rows.setdefault(guest.name, guest)
    wanted = user.get("GUESTS", "").split()
    for name in set(wanted) - set(rows):
        raise PlanError(f"GUESTS={name}: no such guest; there are: {' '.join(rows)}")

    jobs = []
    for guest in rows.values():
        if wanted and guest.name not in wanted or not can_run(guest, user):
            continue
        for test in tests:
            choice = guest.choice(test) if wanted or run in guest.runs else None
            if names and run != "ci" and guest.name == home_of(test, table):
                choice = WHOLE
            # The user's choice of cases cannot be combined with a tag's.
            if choice == WHOLE or choice and not (user.get("ARGS") or user.get("ONLY")):
                jobs.append(Job(guest, test, choice))
    if not jobs:
        raise PlanError("no guest runs these tests with these settings")
    return jobs
