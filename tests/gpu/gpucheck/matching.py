"""Relates the cubins that the driver loaded to the images that cuwarden saw."""

import re
from enum import Enum

from .images import Image

FIRST_MERCURY_ARCH = 100


class Match(Enum):
    CODE = "seen, with the same code digest"
    INSTRUCTIONS = "seen, with the same kernels and instructions but other data"
    COMPILED = "matched by kernel names only, to PTX that the driver compiles"
    FINALISED = "matched by kernel names only, to Mercury code that the driver may finalise"
    INTERNAL = "embedded in the driver or CUPTI, and not seen"
    MISSED = "missed"


def is_mercury(image: Image) -> bool:
    number = re.search(r"\d+", image.arch)
    return image.kind == "cubin" and number is not None and int(number[0]) >= FIRST_MERCURY_ARCH


def could_become(source: Image, cubin: Image) -> bool:
    """Only from these does the driver make instructions of its own."""
    return source.kind == "ptx" or (is_mercury(source) and is_mercury(cubin))


def same_instructions(cubin: Image, other: Image) -> bool:
    same_kernels = cubin.names <= other.names and cubin.kernel_digests <= other.kernel_digests
    return bool(cubin.names) and same_kernels


def match_by_name(cubin: Image, unclaimed: dict[Image, set[str]]) -> Match:
    """Generators reuse names, so each kernel that cuwarden saw accounts for only one cubin."""
    wanted = cubin.names or {""}
    fitting = [i for i, names in unclaimed.items() if wanted <= names and could_become(i, cubin)]
    if not fitting:
        return Match.MISSED
    source = min(fitting, key=lambda image: len(image.names))
    for image, names in unclaimed.items():
        if image.module == source.module:
            names -= wanted
    return Match.COMPILED if source.kind == "ptx" else Match.FINALISED


def match(cubins: list[Image], seen: list[Image], internal: list[Image]) -> dict[Image, Match]:
    seen_code = {image.code_digest for image in seen}
    internal_code = {image.code_digest for image in internal}
    loaded_code = {cubin.code_digest for cubin in cubins}
    # The driver takes one image from a module, so one whose cubin it loaded explains nothing more.
    spent = {image.module for image in seen if image.code_digest in loaded_code}
    unclaimed = {image: set(image.names or {""}) for image in seen if image.module not in spent}

    def classify(cubin: Image) -> Match:
        if cubin.code_digest in seen_code:
            return Match.CODE
        if any(same_instructions(cubin, image) for image in seen):
            return Match.INSTRUCTIONS
        if cubin.code_digest in internal_code or any(same_instructions(cubin, i) for i in internal):
            return Match.INTERNAL
        return match_by_name(cubin, unclaimed)

    by_code: dict[str, Match] = {}
    for cubin in cubins:
        if cubin.code_digest not in by_code:
            by_code[cubin.code_digest] = classify(cubin)
    return {cubin: by_code[cubin.code_digest] for cubin in cubins}
