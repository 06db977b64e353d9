"""Reads what the witness recorded, and names each cubin that cuwarden missed."""

from collections import Counter
from pathlib import Path

from .images import Image, images_in_file
from .matching import Match, match
from .results import CheckError, Result

SHOWN_KERNELS = 4


def read_log(folder: Path) -> tuple[dict[Path, int], list[str]]:
    """Returns the copies of the cubins with the sizes that they should have, and any errors."""
    if not (folder / "log").exists():
        raise CheckError("the driver never started the witness")
    sizes, errors = {}, set()
    for line in (folder / "log").read_text(errors="replace").splitlines():
        word, number, text = line.split(" ", 2)
        if word == "cubin":
            sizes[folder / text] = int(number)
        elif word == "error":
            errors.add(text if number == "0" else f"{text} with status {number}")
    return sizes, sorted(errors)


def describe(cubin: Image, path: Path) -> str:
    names = sorted(cubin.names)
    more = f" and {len(names) - SHOWN_KERNELS} more" if len(names) > SHOWN_KERNELS else ""
    return f"{', '.join(names[:SHOWN_KERNELS]) or 'no kernels'}{more} ({cubin.arch}, {path.name})"


def describe_miss(cubin: Image, path: Path, seen: list[Image], internal: list[Image]) -> str:
    text = f"missed {describe(cubin, path)}"
    for holder, images in (("cuwarden saw", seen), ("the driver or CUPTI embeds", internal)):
        if cubin.names and any(cubin.names <= image.names for image in images):
            text += f"; {holder} other code with these names"
    return text


def weigh(folder: Path, seen: list[Image], internal: list[Image], result: Result) -> list[Path]:
    """Fills in `result`, and returns the copies of the missed cubins."""
    sizes, errors = read_log(folder)
    result.failures += [f"witness: {error}" for error in errors]
    paths: dict[Image, Path] = {}
    unreadable = []
    for path, size in sizes.items():
        images = images_in_file(path) if path.exists() and path.stat().st_size == size else []
        if images:
            paths[images[0]] = path
        else:
            unreadable.append(path)
            result.failures.append(f"witness: cannot read {path.name}, so it counts as missed")

    matches = match(list(paths), seen, internal)
    if not unreadable and set(matches.values()) <= {Match.INTERNAL}:
        raise CheckError("the witness saw no cubin of the workload, so misses are unknown")
    for kind, count in Counter(matches.values()).items():
        result.notes.append(f"witness: {count} {kind.value}")
    for cubin, kind in matches.items():
        if kind is Match.MISSED:
            result.failures.append(f"witness: {describe_miss(cubin, paths[cubin], seen, internal)}")
        elif kind is not Match.CODE:
            result.notes.append(f"witness: {kind.name.lower()}: {describe(cubin, paths[cubin])}")

    missed = unreadable + [paths[cubin] for cubin, kind in matches.items() if kind is Match.MISSED]
    result.witnessed = len(sizes)
    # After an error the list may be short, and then only a count above zero says anything.
    result.misses = len(missed) if missed or not errors else None
    return missed
