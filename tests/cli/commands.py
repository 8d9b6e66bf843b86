"""Streams for the commands to read, and ways to run them."""

import csv
import json
import random
import subprocess
import sys


def stream(rows, flip_at=None):
    chance = random.Random(1)
    for row in range(rows):
        x = {"size": round(chance.gauss(0, 1), 4), "colour": chance.choice(["red", "blue"])}
        label = (x["size"] + chance.gauss(0, 0.2) > 0) != (x["colour"] == "red")
        yield x, int(label != (flip_at is not None and row >= flip_at))


def write_csv(path, events):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["size", "colour", "label"])
        writer.writerows([x["size"], x["colour"], y] for x, y in events)
    return path


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def as_lines(records):
    return [json.dumps(record) + "\n" for record in records]


def late_labels(rows, delay):
    """Return the lines of a stream in which the last `delay` events still wait."""
    events, records = list(stream(rows)), []
    for row, (x, _) in enumerate(events):
        records.append({"id": row, **x})
        if row >= delay:
            records.append({"id": row - delay, "label": events[row - delay][1]})
    return as_lines(records)


def run(cli, lines, *options, state="state", **expected):
    return read_jsonl(cli("run", "--state", state, *options, stdin="".join(lines), **expected).out)


def spawn(*arguments, stdin=subprocess.PIPE):
    command = [sys.executable, "-m", "stream_boost", *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=stdin, stdout=pipe, stderr=pipe, text=True)
