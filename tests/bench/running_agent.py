"""An agent in a cgroup of its own, whose events are read as they come."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measure import DRIVER, PROGRAM, ROOT, Command

CLIENT_VARIABLES = [f"PYTHONPATH={ROOT}/tests/e2e", f"LD_LIBRARY_PATH={DRIVER.parent}"]


@contextlib.contextmanager
def own_cgroup() -> Iterator[Path]:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    folder = Path(next(words[1] for words in mounts if words[2] == "cgroup2"))
    folder /= f"cuwarden-bench-{secrets.token_hex(6)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        folder.rmdir()


def inside(cgroup: Path, command: Command) -> Command:
    enter = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
    return ["sh", "-c", enter, cgroup, "env", *CLIENT_VARIABLES, *command]


def client(code: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-c", f"from client import *\nimport time\n{code}", *arguments]


class RunningAgent:
    def __init__(self, cgroup: Path, baselines: Path, *flags: str, events: str = "-") -> None:
        """`baselines` may be empty. With "--trust", they must be signed."""
        self.log = baselines.parent / "agent.log"
        options: Command = [
            *("--baselines", baselines, "--default-workload", "bench"),
            *([] if "--trust" in flags else ["--allow-unsigned"]),
            *("--cgroup", cgroup, "--driver", DRIVER, "--state", baselines.parent / "state"),
            *("--events", events, "--listen", "127.0.0.1:0"),
        ]
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(
                [PROGRAM, "agent", *options, *flags], stdout=subprocess.PIPE, stderr=log
            )
        self.arrivals: list[tuple[float, bytes]] = []
        self.reader = threading.Thread(target=self.read)
        self.reader.start()
        while "cuwarden: ready" not in self.log.read_text():
            if self.process.poll() is not None:
                raise RuntimeError(self.log.read_text())
            time.sleep(0.05)

    def read(self) -> None:
        for line in self.process.stdout or []:
            self.arrivals.append((time.monotonic(), line))

    def __enter__(self) -> "RunningAgent":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()
        self.reader.join()

    def events(self, kind: str) -> list[dict[str, Any]]:
        events = [{"arrival": at, **json.loads(line)} for at, line in self.arrivals]
        return [event for event in events if event["type"] == kind]

    def metric(self, name: str) -> int:
        address = self.log.read_text().partition("metrics and health are at ")[2].split()[0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{address}/metrics") as page:
            return int(page.read().decode().partition(f"\n{name} ")[2].split()[0])

    def wait_until_idle(self) -> None:
        """Until it has used under a tenth of a core for a second."""
        before = -1.0
        while (used := self.cpu_seconds()) - before > 0.1:
            before = used
            time.sleep(1)

    def pids(self) -> list[int]:
        """With its workers."""
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [self.process.pid, *(int(pid) for file in lists for pid in file.read_text().split())]

    def cpu_seconds(self) -> float:
        # The id that clock_getcpuclockid would give.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids())

    def memory(self) -> int:
        """Without the ring buffer and the file cache."""
        total = 0
        for pid in self.pids():
            with contextlib.suppress(OSError):
                _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
                total += (resident - shared) * os.sysconf("SC_PAGESIZE")
        return total
