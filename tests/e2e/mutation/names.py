"""The generated parts of names, in cubins and PTX alike."""

import re

# The hash of the path, and the random suffix that a file without a public symbol gets.
GENERATED = re.compile(
    rb"(?:(?<=_GLOBAL__N__)|(?<=_INTERNAL_)|(?<=__nv_static_\d\d__))"
    rb"[0-9a-f]{8}(_\d+_\w+?_cu_)([0-9a-f]{8}_\d+(?=\d[a-zA-Z_]))?"
)
# What only code2 leaves out: Inductor's counter, Numba's, and clang's hash of the path.
BUILD_PART = re.compile(
    rb"(?P<before>triton_[a-z_]*_)(?P<counter>\d{1,8})(?!\d)"
    rb"|(?P<tag>B\dv\d{1,8})(?=B)"
    rb"|(?P<marker>__intern__|__static__)(?P<hash>[0-9a-f]{8,16})(?![0-9a-f])"
)


def build_part(match):
    return match["counter"] or match["tag"] or match["hash"]


def numbered(text):
    """With a number of one length for each generated part, in order of appearance."""
    numbers = {}

    def build_number(match):
        first = numbers.setdefault(build_part(match), len(numbers))
        return b"%s%08d" % (match["before"] or match["marker"] or b"Bv", first)

    def number(match):
        first = numbers.setdefault(match[0], len(numbers))
        return b"%08d%s%s" % (first, match[1], b"0" * len(match[2] or b""))

    return BUILD_PART.sub(build_number, GENERATED.sub(number, text))


def anonymous_names(module, random):
    """Gives an id another hash, or makes it equal to another id, in all its places or in some."""
    ids = sorted({match[0] for match in GENERATED.finditer(module)})
    if not ids:
        return module
    old = random.choice(ids)
    fresh = random.randbytes(4).hex().encode() + old[8:]
    others = [other for other in ids if other != old and len(other) == len(old)]
    new = random.choice([fresh, *others * 3])
    share = random.choice([1, 0.9, 0.5, 0.2])
    return re.sub(old, lambda _: new if random.random() < share else old, module)
