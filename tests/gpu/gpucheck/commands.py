"""Runs commands into log files, under one time limit for them all."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .results import CheckError

POLL_SECONDS = 0.005
SHOWN_LOG_LINES = 6


@dataclass(frozen=True)
class Finished:
    status: int
    seconds: float
    log: Path

    def last_lines(self, count: int = SHOWN_LOG_LINES) -> str:
        lines = self.log.read_text(errors="replace").splitlines()[1:]
        return "\n".join(line[:300] for line in lines[-count:])

    def require_success(self) -> None:
        if self.status != 0:
            raise CheckError(f"status {self.status}; {self.log.name} ends:\n{self.last_lines()}")


class Commands:
    def __init__(self, time_limit: float) -> None:
        self._deadline = time.monotonic() + time_limit
        self._why_stopped = "the time limit was reached (see --time-limit)"

    def interrupt(self) -> None:
        self._why_stopped = "the check was interrupted"
        self._deadline = 0

    def require_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise CheckError(self._why_stopped)

    def run(
        self, command: Sequence[str | Path], log: Path, environment: Mapping[str, str] | None = None
    ) -> Finished:
        self.require_time()
        log.write_text(f"$ {shlex.join(map(str, command))}\n")
        start = time.monotonic()
        with log.open("a") as output:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
        try:
            while process.poll() is None:
                self.require_time()
                time.sleep(POLL_SECONDS)
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        seconds = time.monotonic() - start
        sys.stderr.write(f"{log.stem}: status {process.returncode} after {seconds:.1f} s\n")
        return Finished(process.returncode, seconds, log)
