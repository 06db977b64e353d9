"""The checks of one workload. Each fills in its part of the result, or raises CheckError."""

import hashlib
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

from . import testimony
from .bundle import CUWARDEN, WITNESS, WORKLOAD_FOLDER
from .commands import Finished
from .events import Event
from .images import images_in_baseline, images_in_file
from .results import CheckError
from .trial import Arguments, Trial

# The quickest of these counts, as other work on the machine only ever adds time.
TIMING_ROUNDS = 2


def learned(trial: Trial) -> Path:
    return trial.file("samples", "learned.baseline")


def count_false_alarms(trial: Trial, step: str, finished: Finished, events: list[Event]) -> int:
    findings = [event.description for event in events if event.is_finding]
    trial.result.failures += [f"{step}: false alarm: {text}" for text in dict.fromkeys(findings)]
    finished.require_success()
    if not any(event.digest for event in events):
        raise CheckError("cuwarden saw no module of the workload")
    return len(findings)


def learn(trial: Trial) -> None:
    trial.learn("learn", learned(trial))


def run(trial: Trial) -> None:
    finished, events = trial.watch("run", learned(trial))
    trial.result.false_alarms = count_false_alarms(trial, "run", finished, events)
    trial.result.modules = sum(event.action is not None for event in events)
    verdicts = Counter(event.verdict for event in events).most_common()
    trial.result.notes.append("run: " + ", ".join(f"{n} {verdict}" for verdict, n in verdicts))


def witness(trial: Trial, driver: Path, cupti: Path | None) -> None:
    """A `learn` of its own: that records all that cuwarden saw, and CUPTI disturbs no other run."""
    if cupti is None:
        raise CheckError("found no libcupti; name one with --cupti")
    folder = trial.file("cubins", "witness")
    folder.mkdir()
    baseline = trial.file("samples", "witnessed.baseline")
    variables = {"CUDA_INJECTION64_PATH": WITNESS, "WITNESS_FOLDER": folder, "WITNESS_CUPTI": cupti}
    try:
        trial.learn("witness", baseline, {name: str(path) for name, path in variables.items()})
    finally:
        if (folder / "log").exists():
            shutil.copy(folder / "log", trial.file("logs", "witness.cubins"))
    internal = images_in_file(driver) + images_in_file(cupti)
    for path in testimony.weigh(folder, images_in_baseline(baseline), internal, trial.result):
        if path.exists():
            shutil.copy(path, trial.file("samples", path.name))


def foreign_digest() -> str:
    return "sha256:" + hashlib.sha256((WORKLOAD_FOLDER / "foreign.ptx").read_bytes()).hexdigest()


def add_foreign_kernel(trial: Trial, step: str, flags: list[str], action: str, fate: str) -> None:
    """Both cuwarden's event and the workload's own account have to be right."""
    digest = foreign_digest()
    account = trial.file("logs", f"{step}.fate")
    finished, events = trial.watch(step, learned(trial), flags, ["--foreign", account])
    count_false_alarms(trial, step, finished, [e for e in events if e.digest != digest])
    reported = [(event.verdict, event.action) for event in events if event.digest == digest]
    if reported != [("unknown", action)]:
        raise CheckError(f"the foreign kernel should be unknown and {action}, but got {reported}")
    if account.read_text() != fate:
        raise CheckError(f'the workload says "{account.read_text()}" of the foreign kernel')


def foreign(trial: Trial) -> None:
    add_foreign_kernel(trial, "foreign", [], "allowed", "ran")
    trial.result.foreign = "flagged"


def enforce(trial: Trial) -> None:
    add_foreign_kernel(trial, "enforce", ["--enforce"], "denied", "refused")
    trial.result.enforced = "denied"


def approve_compiler(trial: Trial, baseline: Path) -> None:
    """With what the scan's own advice names."""
    advice = (trial.scratch / "logs" / "scan.log").read_text(errors="replace")
    targets = re.findall(
        rf"{trial.workload.compiler} compiles .* --generator (.*) --reason", advice
    )
    if not targets:
        raise CheckError(f"the scan did not meet {trial.workload.compiler}")
    command: Arguments = [CUWARDEN, "baseline", "approve", baseline, "--reason", "the GPU check"]
    command = [*command, "--generator", *shlex.split(" ".join(targets))]
    trial.commands.run(command, trial.file("logs", "recipe-approve.log")).require_success()


def recipe(trial: Trial, scanned: Path) -> None:
    baseline = trial.file("recipes", "recipe.baseline")
    shutil.copy(scanned, baseline)
    if trial.workload.compiler:
        approve_compiler(trial, baseline)
    if trial.workload.learns:
        summary = trial.learn("recipe-learn", baseline).last_lines(1)
        trial.result.notes.append(
            "recipe: " + summary.replace(str(baseline), "the scanned baseline")
        )
    finished, events = trial.watch("recipe-run", baseline, extras=["--unlearned"])
    trial.result.recipe_false_alarms = count_false_alarms(trial, "recipe", finished, events)


def overhead(trial: Trial) -> None:
    """With warm caches, since the time that compilers take would hide cuwarden's."""
    plain: list[float] = []
    watched: list[float] = []
    for turn in range(TIMING_ROUNDS):
        finished, events = trial.watch(f"timed-{turn}", learned(trial), warm=True)
        count_false_alarms(trial, "overhead", finished, events)
        watched.append(finished.seconds)
        finished = trial.start(f"plain-{turn}", warm=True)
        finished.require_success()
        plain.append(finished.seconds)
    trial.result.plain_seconds, trial.result.watched_seconds = min(plain), min(watched)
