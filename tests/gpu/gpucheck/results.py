"""What the checks found. A field that is None was not measured, and is never shown as zero."""

from dataclasses import dataclass, field


class CheckError(Exception):
    """A check could not be completed, or did not hold."""


@dataclass
class Result:
    workload: str
    skipped: str | None = None
    modules: int | None = None
    false_alarms: int | None = None
    witnessed: int | None = None
    misses: int | None = None
    foreign: str | None = None
    enforced: str | None = None
    agent_modules: int | None = None
    recipe_false_alarms: int | None = None
    plain_seconds: float | None = None
    watched_seconds: float | None = None
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        if self.skipped:
            return "skipped"
        return "FAILED" if self.failures else "passed"
