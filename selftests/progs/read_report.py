#!/usr/bin/python3 -S
# SPDX-License-Identifier: GPL-2.0
"""Parses a timeline or a flame graph strictly, and prints its content as lines of fields.

FILE.json: "slice", thread ID, nanoseconds, instructions, call path.
FILE.svg:  "box", width, name, figures.
"""
import collections
import json
import sys
import xml.etree.ElementTree as ET

SVG = "{http://www.w3.org/2000/svg}"


def timeline(file):
    stacks = collections.defaultdict(list)
    now = collections.defaultdict(float)
    events = json.load(file)["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["ph"] == "M"}
    for event in (e for e in events if e["ph"] in "BE"):
        tid, stack = event["tid"], stacks[event["tid"]]
        assert event["ts"] >= now[tid], f"time goes back at {event}"
        now[tid] = event["ts"]
        if event["ph"] == "B":
            stack.append(event)
            continue
        path = ";".join([names[tid]] + [begin["name"] for begin in stack])
        took = round((event["ts"] - stack.pop()["ts"]) * 1000)
        yield "slice", tid, took, event["args"]["instructions"], path
    assert not any(stacks.values()), "a slice never ends"


def flame_graph(file):
    root = ET.parse(file).getroot()
    for group in root.iter(SVG + "g"):
        box = {key: float(group.find(SVG + "rect").get(key)) for key in ("x", "y", "width")}
        assert box["y"] >= 0 and box["x"] + box["width"] <= float(root.get("width")), box
        yield "box", round(box["width"]), *group.find(SVG + "title").text.split("\n")


with open(sys.argv[1], encoding="utf-8") as source:
    for row in (timeline if sys.argv[1].endswith(".json") else flame_graph)(source):
        sys.stdout.buffer.write(("\t".join(map(str, row)) + "\n").encode())
