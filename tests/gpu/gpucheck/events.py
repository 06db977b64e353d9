"""Reads what `--events` wrote."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CLEAN_VERDICTS = ("known", "equivalent", "generated")


@dataclass(frozen=True)
class Event:
    verdict: str
    digest: str | None
    action: str | None
    description: str

    @property
    def is_finding(self) -> bool:
        return self.verdict not in CLEAN_VERDICTS


def event_of(line: dict[str, Any]) -> Event:
    # Blindness has a type in place of a verdict.
    verdict = line.get("verdict", line["type"])
    module = line.get("module", {})
    description = f"{verdict}: {line.get('reason')}"
    if module:
        kernels = ", ".join(line.get("kernels", {}).get("names", [])[:3]) or "no kernels"
        description += f" ({module['format']} from {module.get('path', 'memory')}: {kernels})"
    return Event(verdict, module.get("digest"), line.get("action"), description)


def read_events(path: Path) -> list[Event]:
    if not path.exists():
        return []
    lines = map(json.loads, path.read_bytes().splitlines())
    # The agent's notices count only if they tell of a fault.
    return [event_of(line) for line in lines if line.get("fault", True)]
