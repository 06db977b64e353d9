"""The table and the details below it, for people."""

from collections import Counter

from .machine import Machine
from .results import Result

HEADINGS = (
    "workload",
    "result",
    "modules",
    "false alarms",
    "after scan",
    "witnessed",
    "misses",
    "foreign",
    "enforce",
    "agent",
    "overhead",
)


def overhead_of(result: Result) -> str | None:
    if result.plain_seconds is None or result.watched_seconds is None:
        return None
    added = result.watched_seconds - result.plain_seconds
    return f"{added:+.2f} s on {result.plain_seconds:.2f} s ({added / result.plain_seconds:+.0%})"


def row_of(result: Result) -> tuple[str, ...]:
    cells = (
        result.workload,
        result.outcome,
        result.modules,
        result.false_alarms,
        result.recipe_false_alarms,
        result.witnessed,
        result.misses,
        result.foreign,
        result.enforced,
        result.agent_modules,
        overhead_of(result),
    )
    return tuple("-" if cell is None else str(cell) for cell in cells)


def table(results: list[Result]) -> list[str]:
    rows = [HEADINGS, *map(row_of, results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def listed(title: str, items: list[str], limit: int | None) -> list[str]:
    lines = ["  " + item.replace("\n", "\n      ") for item in items[:limit]]
    if len(lines) < len(items):
        lines.append(f"  and {len(items) - len(lines)} more in report.txt")
    return [title, *lines, ""] if lines else []


def render(
    machine: Machine, results: list[Result], notes: list[str], limit: int | None = None
) -> str:
    """The table comes last, where it stays on the screen."""
    lines = listed("Notes", notes, None)
    for result in results:
        lines += listed(f"{result.workload}: notes", result.notes, limit)
    for result in results:
        lines += listed(f"{result.workload}: FAILED", result.failures, limit)
    lines.append(f"{machine.card} ({machine.arch}), driver {machine.driver}, CUDA {machine.cuda}")
    if machine.card.startswith("Simulated"):
        lines.append("This is no GPU: modules were loaded, but no computed value was checked.")
    if machine.packages:
        lines.append(", ".join(f"{name} {version}" for name, version in machine.packages.items()))
    lines += ["", *table(results), ""]
    lines += [f"{r.workload} was skipped: {r.skipped}" for r in results if r.skipped]
    outcomes = Counter(result.outcome for result in results)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    return "\n".join([*lines, f'{summary}; "-" is not measured', ""])
