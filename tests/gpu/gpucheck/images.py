"""Asks cuwarden which images a file or a baseline holds."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .bundle import CUWARDEN

# A baseline keeps this much of each kernel's digest.
KERNEL_DIGITS = 16
GENERATED_NAME = re.compile(r"\d{2,3}(?=_GLOBAL__N__[0-9a-f]{8}_|_INTERNAL_[0-9a-f]{8}_)")


@dataclass(frozen=True)
class Image:
    module: str
    kind: str
    arch: str
    code_digest: str
    names: frozenset[str]
    kernel_digests: frozenset[str]


def stable_name(name: str) -> str:
    """The form in which a baseline keeps a name that nvcc made unique."""
    name = re.sub(r"^__nv_static_(\d+)_(.*)", lambda found: found[2][int(found[1]) + 1 :], name)
    while found := GENERATED_NAME.search(name):
        # The name before it may end in a digit, and an id is seldom 100 letters long.
        fits = found[0].startswith("1") and found.end() + int(found[0]) < len(name)
        digits = found[0] if fits else found[0][-2:]
        internal = name.startswith("_INTERNAL", found.end())
        stable = "9_INTERNAL" if internal else "12_GLOBAL__N_1"
        name = name[: found.end() - len(digits)] + stable + name[found.end() + int(digits) :]
    return name


def json_lines(*arguments: str | Path) -> Iterator[dict[str, Any]]:
    """What cuwarden cannot read yields no lines, which can only add misses."""
    command = [CUWARDEN, *arguments, "--json", "--kernels"]
    output = subprocess.run(command, capture_output=True, timeout=120).stdout
    return map(json.loads, output.splitlines())


def images_in_file(path: Path) -> list[Image]:
    return [
        Image(
            module["digest"],
            image["kind"],
            image["arch"],
            image["code_digest"],
            frozenset(stable_name(kernel["name"]) for kernel in image["kernels"]),
            frozenset(k["digest"].partition(":")[2][:KERNEL_DIGITS] for k in image["kernels"]),
        )
        for module in json_lines("inspect", path)
        for image in module["images"]
    ]


def images_in_baseline(path: Path) -> list[Image]:
    identities: dict[str, list[dict[str, Any]]] = {}
    images = []
    for record in json_lines("baseline", "show", path):
        if record["type"] == "module":
            identities[record["digest"]] = record["images"]
        elif record["type"] == "kernels":
            module = record["digest"]
            for image, detail in zip(identities[module], record["images"], strict=True):
                names = frozenset(record["names"][index] for index in detail["kernels"])
                digests = frozenset(re.findall("." * KERNEL_DIGITS, detail["digests"]))
                identity = image["kind"], image["arch"], image["code_digest"]
                images.append(Image(module, *identity, names, digests))
    return images
