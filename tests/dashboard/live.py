"""A real dashboard server in a process of its own, on a free loopback port."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager

PROGRAM = "import sys; from stream_boost.dashboard.server import serve; serve(sys.argv[1], port=0)"


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def dashboard(path):
    """Yield the server's address and its process."""
    with running([sys.executable, "-c", PROGRAM, path], stderr=subprocess.PIPE) as process:
        yield re.search(r"(http://\S+)/", process.stderr.readline())[1], process


def eventually(read, patience=120):
    """The first true value that `read` gives."""
    deadline = time.monotonic() + patience
    while not (value := read()):
        assert time.monotonic() < deadline, "the awaited value never came"
        time.sleep(0.1)
    return value
