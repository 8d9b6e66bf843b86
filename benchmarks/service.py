"""How long `run` pauses, and how much memory it takes, while it saves a million waiting events.

    python -m benchmarks.service [--waiting N] [--customers N]

Linux only. The command runs in its own process at full speed, and is watched from outside.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO

import msgspec
import numpy as np

N_FEATURES, WARM_UP, CHECKPOINT_EVERY = 30, 20_000, 10


def write_lines(file: IO[bytes], n_waiting: int, n_customers: int) -> int:
    """Labelled events, so that the model has its full size; then events whose labels come late."""
    rng, names = np.random.default_rng(0), [f"f{n}" for n in range(N_FEATURES)]
    n_events, labels = WARM_UP + n_waiting + n_waiting // 3, []
    for id in range(n_events):
        values = rng.normal(size=N_FEATURES).round(4).tolist()
        labels.append(int(values[0] + values[1] * values[2] > 0))
        line = {"id": id, **dict(zip(names, values, strict=True))}
        line |= {"customer": int(rng.integers(n_customers))} if n_customers else {}
        line |= {"label": labels[id]} if id < WARM_UP else {}
        file.write(msgspec.json.encode(line) + b"\n")
        if (late := id - n_waiting) >= WARM_UP:
            file.write(msgspec.json.encode({"id": late, "label": labels[late]}) + b"\n")
    return n_events


def megabytes(pid: int, field: str) -> float:
    """0 once the process has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), 0)


def watch(command: list[str], lines: IO[bytes]) -> tuple[np.ndarray, float]:
    """Return the time, the replies so far and the memory at each read; and the peak of memory."""
    lines.seek(0)
    process = subprocess.Popen(command, stdin=lines, stdout=subprocess.PIPE)
    assert process.stdout
    reads, n_replies = [], 0
    while data := os.read(process.stdout.fileno(), 1 << 16):
        n_replies += data.count(b"\n")
        reads.append((time.perf_counter(), n_replies, megabytes(process.pid, "VmRSS")))
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the command failed")
    return np.array(reads), usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=1_000_000)
    parser.add_argument("--customers", type=int, default=0, help="entities with a history")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as lines:
        n_events = write_lines(lines, arguments.waiting, arguments.customers)
        command = [sys.executable, "-m", "stream_boost", "run", "--state", folder]
        command += ["--checkpoint-every", str(CHECKPOINT_EVERY)]
        command += ["--entity", "customer"] * bool(arguments.customers)
        reads, peak = watch(command, lines)
        size = Path(folder, "checkpoint.sb").stat().st_size / 2**20
        started = time.perf_counter()
        with tempfile.TemporaryFile() as one_line:
            one_line.write(b'{"f0": 1}\n')
            [(answered, _, _)], restart_peak = watch(command, one_line)

    times, replies, memory = reads.T
    assert replies[-1] == n_events
    mean, pauses = (times[-1] - times[0]) / n_events, np.diff(times)
    steady = np.quantile(memory[replies >= WARM_UP + arguments.waiting], 0.1)
    print(f"mean event      {mean * 1e6:.0f} us")
    print(f"longest pause   {pauses.max() * 1e3:.0f} ms, or {pauses.max() / mean:.0f} mean events")
    print(f"steady memory   {steady:.0f} MB")
    print(f"peak of memory  {peak:.0f} MB, or {peak / steady:.2f} times")
    print(f"checkpoint      {size:.0f} MB")
    print(f"restart         {answered - started:.1f} s to a reply, peak {restart_peak:.0f} MB")


if __name__ == "__main__":
    main()
