# SPDX-License-Identifier: GPL-2.0
"""The programs that are measured. A size is roughly milliseconds on a real CPU."""
import os
import random

SOURCES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "workloads")

CPU_BOUND = ["gzip", "sqlite3", "lua", "python3", "calls"]
ALL = ["ls"] + CPU_BOUND + ["syscalls"]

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


def command(name, size, programs, scratch):
    """With a size of 0, each does as little as it can without doing nothing."""
    def times(factor):
        return str(max(1, int(size * factor)))

    def calls(threads):
        return [os.path.join(programs, "calls"), "20" if size else "12", times(25), threads]

    return {
        "ls": lambda: ["ls", "-l", SOURCES],
        "gzip": lambda: ["gzip", "-nc", text_file(max(1000, int(size * 16000)), scratch)],
        "sqlite3": lambda: ["sqlite3", ":memory:", QUERIES % int(times(500))],
        "lua": lambda: ["lua5.4", os.path.join(SOURCES, "mix.lua"), times(3)],
        "python3": lambda: ["/usr/bin/python3", "-IS", os.path.join(SOURCES, "mix.py"), times(3)],
        "calls": lambda: calls("1"),
        "threads": lambda: calls("4"),
        "syscalls": lambda: [os.path.join(programs, "syscalls"), times(500)],
    }[name]()
