"""Starts one workload in each of the ways that the checks need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .bundle import CUWARDEN, WORKLOAD_FOLDER, Workload
from .commands import Commands, Finished
from .environment import with_caches_in
from .events import Event, read_events
from .results import CheckError, Result

# One name for all, because they share the scanned baseline.
DECLARED_NAME = "gpu-check"

Arguments = Sequence[str | Path]


@dataclass(frozen=True)
class Trial:
    workload: Workload
    result: Result
    python: str
    commands: Commands
    scratch: Path

    def file(self, folder: str, name: str) -> Path:
        (self.scratch / folder).mkdir(exist_ok=True)
        return self.scratch / folder / f"{self.workload.name}-{name}"

    def start(
        self,
        step: str,
        wrapper: Arguments = (),
        extras: Arguments = (),
        variables: Mapping[str, str] | None = None,
        warm: bool = False,
    ) -> Finished:
        """A step has empty JIT caches of its own. A warm one has those that "learn" filled."""
        command = [*wrapper, self.python, WORKLOAD_FOLDER / "start.py", self.workload.script]
        environment = with_caches_in(self.file("caches", "learn" if warm else step))
        environment.update(variables or {})
        return self.commands.run([*command, *extras], self.file("logs", f"{step}.log"), environment)

    def learn(
        self, step: str, baseline: Path, variables: Mapping[str, str] | None = None
    ) -> Finished:
        wrapper: Arguments = [CUWARDEN, "learn", "--workload", DECLARED_NAME, "-o", baseline]
        append = ["--append"] if baseline.exists() else []
        finished = self.start(step, [*wrapper, *append, "--"], variables=variables)
        partial = baseline.with_name(baseline.name + ".incomplete")
        if not partial.exists():
            finished.require_success()
            return finished
        # GPU time is scarce, and the later checks can still tell something.
        partial.replace(baseline)
        self.result.failures.append(f"{step}: the baseline is incomplete:\n{finished.last_lines()}")
        return finished

    def watch(
        self,
        step: str,
        baseline: Path,
        flags: Arguments = (),
        extras: Arguments = (),
        warm: bool = False,
    ) -> tuple[Finished, list[Event]]:
        if not baseline.exists():
            raise CheckError("not run, because no baseline was learned")
        events = self.file("logs", f"{step}.jsonl")
        wrapper: Arguments = [CUWARDEN, "run", "--baseline", baseline, "--events", events, *flags]
        return self.start(step, [*wrapper, "--"], extras, warm=warm), read_events(events)
