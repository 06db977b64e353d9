"""Has cuwarden judge mutants as loads, and the oracles judge those that it trusts."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from harness import python

from . import code2_changes, cubin_changes, fatbin_changes, model, ptx_changes

CHANGES = {
    "cubin": cubin_changes.CHANGES,
    "ptx": ptx_changes.CHANGES,
    "fatbin": fatbin_changes.CHANGES,
}
BATCH_SIZE = 1000
LOAD_ALL = "for i in range(int(sys.argv[1])): load(b'mutant-%d' % i, 'cuModuleLoad')"


@dataclass
class Hole:
    oracle: str
    change: str
    parent: str
    mutant: bytes = field(repr=False)


def changes_for(parent, kind):
    return CHANGES[kind] | code2_changes.changes_for(parent, kind)


def mutants(parent, kind, random):
    """Gives (change, mutant) without end, and never the parent or one mutant twice."""
    changes, seen = changes_for(parent, kind), {hashlib.sha256(parent).digest()}
    while True:
        (change,) = random.choices(list(changes), changes.values())
        mutant = bytes(change(parent, random))
        if (digest := hashlib.sha256(mutant).digest()) not in seen:
            seen.add(digest)
            yield change.__name__, mutant


class Campaign:
    """nvdisasm is slow to start, so it gets `disassemblies` for each parent and change."""

    def __init__(self, warden, tools, seed, disassemblies):
        self.warden, self.tools, self.seed, self.disassemblies = warden, tools, seed, disassemblies
        self.tried, self.trusted, self.outcomes = Counter(), Counter(), Counter()
        self.holes = []

    def run(self, path, count):
        parent, kind = path.read_bytes(), path.suffix[1:]
        self.warden.baseline.unlink(missing_ok=True)
        self.warden.trust(path)
        oracles = self.oracles(kind)
        expected = {name: oracle(parent, kind) for name, oracle in oracles.items()}
        stream, survivors = mutants(parent, kind, Random(f"{self.seed} {path.name}")), Counter()
        for done in range(0, count, BATCH_SIZE):
            batch = [next(stream) for _ in range(min(BATCH_SIZE, count - done))]
            for change, mutant in self.still_trusted(batch, kind):
                survivors[change] += 1
                for name, oracle in oracles.items():
                    is_skipped = name == "nvdisasm" and survivors[change] > self.disassemblies
                    if expected[name] is None or is_skipped:
                        continue
                    outcome = compare(oracle, mutant, kind, expected[name])
                    self.outcomes[name, outcome] += 1
                    if outcome == "differs":
                        self.holes.append(Hole(name, change, path.name, mutant))

    def oracles(self, kind):
        names = {"cubin": ["cuobjdump"], "ptx": ["ptxas"], "fatbin": ["cuobjdump"]}[kind]
        if kind == "cubin" and self.disassemblies:
            names.append("nvdisasm")
        return {"model": model.meaning} | {name: getattr(self.tools, name) for name in names}

    def still_trusted(self, batch, kind):
        for number, (_, mutant) in enumerate(batch):
            self.warden.write(f"mutant-{number}", mutant)
        result = self.warden.run(python(LOAD_ALL, len(batch))).succeeded()
        assert result.gaps == []
        for (change, mutant), verdict in zip(batch, result.verdicts, strict=True):
            self.tried[kind, change] += 1
            if verdict in ("known", "equivalent"):
                self.trusted[kind, change] += 1
                yield change, mutant


def compare(oracle, mutant, kind, expected):
    try:
        parts = oracle(mutant, kind)
    except Exception:  # What is trusted must at least be well formed.
        return "differs"
    if parts is None:
        return "refused"
    return "same" if parts and parts <= expected else "differs"
