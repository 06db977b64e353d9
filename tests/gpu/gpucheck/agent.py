"""Runs a workload under the host agent, which is confined to a cgroup of its own."""

import contextlib
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from .bundle import CUWARDEN
from .checks import count_false_alarms, foreign_digest, learned
from .events import read_events
from .results import CheckError
from .trial import DECLARED_NAME, Arguments, Trial

STOP_SECONDS = 30


class UnavailableError(Exception):
    """This machine does not let the agent run, which is no fault of the workload's."""


@contextlib.contextmanager
def own_cgroup() -> Iterator[Path]:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    top = next((words[1] for words in mounts if words[2] == "cgroup2"), None)
    if top is None:
        raise UnavailableError("cgroup v2 is not mounted")
    folder = Path(top, f"cuwarden-gpu-check-{secrets.token_hex(6)}")
    try:
        folder.mkdir()
    except OSError as error:
        raise UnavailableError(f"cannot make a cgroup: {error}") from error
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


@contextlib.contextmanager
def running(trial: Trial, options: Arguments) -> Iterator[None]:
    doctor = trial.commands.run([CUWARDEN, "doctor", *options], trial.file("logs", "doctor.log"))
    lines = doctor.log.read_text().splitlines()
    refusals = tuple(f"FAILED  {subject}" for subject in ("kernel", "privileges", "probes"))
    if reasons := [line for line in lines if line.startswith(refusals)]:
        raise UnavailableError("; ".join(" ".join(line.split()[1:]) for line in reasons))
    doctor.require_success()
    log = trial.file("logs", "agent.err")
    with log.open("w") as output:
        agent = subprocess.Popen([CUWARDEN, "agent", *options], stderr=output)
    try:
        while "cuwarden: ready" not in log.read_text():
            trial.commands.require_time()
            if agent.poll() is not None:
                raise CheckError(f"it did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        agent.terminate()
        agent.wait(STOP_SECONDS)


def check(trial: Trial, driver: str) -> None:
    if not learned(trial).exists():
        raise CheckError("not run, because no baseline was learned")
    baselines, log = trial.file("agent", "baselines"), trial.file("logs", "agent.jsonl")
    baselines.mkdir()
    shutil.copy(learned(trial), baselines)
    try:
        with own_cgroup() as cgroup:
            options: Arguments = [
                *(
                    "--baselines",
                    baselines,
                    "--allow-unsigned",
                    "--default-workload",
                    DECLARED_NAME,
                ),
                *("--cgroup", cgroup, "--driver", driver, "--events", log, "--listen", "off"),
                *("--state", trial.file("agent", "state")),
            ]
            enter: Arguments = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
            with running(trial, options):
                finished = trial.start("agent", enter, ["--foreign", trial.file("agent", "fate")])
    except UnavailableError as reason:
        trial.result.notes.append(f"agent: not run here: {reason}")
        return
    events = read_events(log)
    own = [event for event in events if event.digest != foreign_digest()]
    count_false_alarms(trial, "agent", finished, own)
    reported = [event.verdict for event in events if event.digest == foreign_digest()]
    if reported != ["unknown"]:
        raise CheckError(f"the foreign kernel should be unknown, but got {reported}")
    seen = len({event.digest for event in own})
    expected = len({event.digest for event in read_events(trial.file("logs", "run.jsonl"))})
    if seen < expected:
        raise CheckError(f"it saw {seen} different modules, and `run` saw {expected}")
    trial.result.agent_modules = len(own)
