# SPDX-License-Identifier: GPL-2.0
"""The programs that are measured. A size is roughly milliseconds on a real CPU."""
import os
import random
import subprocess
import time

SOURCES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "workloads")

CPU_BOUND = ["gzip", "sqlite3", "lua", "python3", "calls"]
ONE_THREAD = ["ls"] + CPU_BOUND + ["syscalls"]
# These need the module: the test bench follows one thread, in code that does not change.
GENERATING = ["luajit", "node", "java", "pcre2"]
FORKING = ["subshells", "commands", "make"]
REAL = GENERATING + ["redis"] + FORKING + ["sleep"]
ALL = ONE_THREAD + REAL

QUERIES = """
create table t(id integer primary key, key integer, name text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < %d)
    insert into t select i, i * 7919 %% 10007, printf('name %%x', i * 31) from n;
create index by_key on t(key);
select count(*), sum(length(name)) from t where name like '%%a%%';
select sum(c * c) from (select count(*) c from t group by key %% 97);
select count(*) from t a join t b on b.id = a.key where a.name < b.name;
"""


def text_file(size, scratch):
    """Words with roughly the statistics of prose, the same in each run."""
    path = os.path.join(scratch, "text-%d" % size)
    if not os.path.exists(path):
        chance = random.Random(1)
        words = ["".join(chance.choices("etaoinshrdlucmfw", k=2 + i % 7)) for i in range(2000)]
        weights = [1 / (i + 1) for i in range(len(words))]
        # Longer than gzip's window, so repeating it makes no difference.
        text = " ".join(chance.choices(words, weights, k=10000))
        with open(path, "w", encoding="ascii") as file:
            file.write((text * (size // len(text) + 1))[:size])
    return path


def small_project(scratch):
    """Four C files and their makefile."""
    path = os.path.join(scratch, "project")
    os.makedirs(path, exist_ok=True)
    for name in "abcd":
        with open(os.path.join(path, name + ".c"), "w", encoding="ascii") as file:
            for i in range(8):
                file.write(f"int {name}{i}(int *p, int n) {{ int s = 0; "
                           f"while (n--) s += p[n] % {i + 2}; return s; }}\n")
    with open(os.path.join(path, "Makefile"), "w", encoding="ascii") as file:
        file.write("CFLAGS = -O1\nOBJECTS = a.o b.o c.o d.o\n"
                   "all: $(OBJECTS)\n\t@cat $^ | cksum\n")
    return path


def ask_redis(size, scratch):
    """Be the untraced client of the server that is starting. Returns the median latency."""
    socket = os.path.join(scratch, "socket")
    for _ in range(3000):
        if os.path.exists(socket):
            break
        time.sleep(0.1)
    table = subprocess.check_output(["redis-benchmark", "-s", socket, "-c", "1", "--csv",
                                     "-n", str(int(size * 20) + 1), "-t", "set,get"], text=True)
    subprocess.run(["redis-cli", "-s", socket, "shutdown", "nosave"], check=True)
    names, *_, values = [line.replace('"', "").split(",") for line in table.splitlines()]
    return float(values[names.index("p50_latency_ms")]) / 1e3


def command(name, size, programs, scratch):
    """With a size of 0, each does as little as it can without doing nothing."""
    def times(factor):
        return str(max(1, int(size * factor)))

    def shell(loop, count):
        return ["bash", "-c", f"for ((i = 0; i < {times(count / 100)}; i++)); do {loop}; done"]

    return {
        "ls": lambda: ["ls", "-l", SOURCES],
        "gzip": lambda: ["gzip", "-nc", text_file(max(1000, int(size * 16000)), scratch)],
        "sqlite3": lambda: ["sqlite3", ":memory:", QUERIES % int(times(500))],
        "lua": lambda: ["lua5.4", os.path.join(SOURCES, "mix.lua"), times(3)],
        "python3": lambda: ["/usr/bin/python3", "-IS", os.path.join(SOURCES, "mix.py"), times(3)],
        "calls": lambda: [os.path.join(programs, "calls"), "20" if size else "12", times(25)],
        "syscalls": lambda: [os.path.join(programs, "syscalls"), times(500)],
        "luajit": lambda: ["luajit", os.path.join(SOURCES, "hot.lua"), times(50)],
        "node": lambda: ["node", os.path.join(SOURCES, "hot.js"), times(100)],
        # Warming up the second compiler would take many minutes in an emulated guest.
        "java": lambda: ["java", "-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
                         "-XX:-UsePerfData", "-cp", programs, "Hot", times(200)],
        "pcre2": lambda: ["grep", "-oP", r"\b(\w)\w*\1 \w+ \1\w*\1\b",
                          text_file(max(1000, int(size * 80000)), scratch)],
        # One program under two names; only that of the checker is in redis-tools.
        "redis": lambda: ["redis-check-rdb", "--port", "0", "--save", "", "--logfile", "/dev/null",
                          "--unixsocket", os.path.join(scratch, "socket")],
        "subshells": lambda: shell("echo $(echo $i)", 100),
        "commands": lambda: shell("/bin/echo $i", 200),
        "make": lambda: ["make", "-Bsj2", "-C", small_project(scratch)],
        "sleep": lambda: ["sleep", "1"],
    }[name]()
