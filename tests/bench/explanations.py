"""How fast `explain` answers against a whole PyTorch baseline, and what it makes of an upgrade."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from measure import DRIVER, INPUTS, PROGRAM, ROOT, Command, Row, run, side_by_side
from scans import ENVIRONMENT, scan

LIMIT = 1.0
# Flips one bit of a kernel in the library's median or largest module, and loads the result.
PATCH = """
from formats import *
library = read(sys.argv[1])
modules = sorted((fatbin_at(library, at) for at in fatbin_offsets(library)), key=len)
entries = fatbin_entries(modules[-1 if sys.argv[2] == "largest" else len(modules) // 2])
index = max(i for i, entry in enumerate(entries) if entry.header[0] == CUBIN_KIND)
cubin = image_of(entries[index])
text = [name for name in elf_sections(cubin) if name.startswith(".text.")][-1]
entries[index] = with_image(entries[index], flip_bit(cubin, text, 40))
with open(sys.argv[3], "wb") as file:
    file.write(make_fatbin(entries))
load(make_fatbin(entries))
"""


def watch(baseline: Path, state: Path, code: str, *arguments: str | Path) -> None:
    variables = [f"PYTHONPATH={ROOT}/tests/e2e", f"LD_LIBRARY_PATH={DRIVER.parent}"]
    job = ["env", *variables, sys.executable, "-c", "from client import *\n" + code]
    run([PROGRAM, "run", "--baseline", baseline, "--state", state, "--", *job, *arguments])


def timed(what: str, command: Command, cause: str, baseline: Path) -> Row:
    found = json.loads(run([*command, "--json"]).splitlines()[0])["cause"]
    took, floor = side_by_side([command, ["zstd", "-tq", baseline]], 7)
    before = os.times()
    run(command)
    used = sum(os.times()[2:4]) - sum(before[2:4])
    return Row(
        f"`explain` of {what}",
        f"{took:.2f} s, {took / floor:.1f} × unpacking the baseline ({floor:.2f} s); "
        f"{used:.2f} s of processor time",
        f"{LIMIT:.0f} s",
        took <= LIMIT and found == cause,
    )


def speed(folder: Path) -> Iterator[Row]:
    baseline, state = folder / "environment.baseline", folder / "state"
    run(scan(ENVIRONMENT, baseline))
    library = next(ENVIRONMENT.rglob("libtorch_cuda.so"))
    new = ROOT / "demo/modules/scanner-style.ptx"
    for which in ("median", "largest"):
        watch(baseline, state, PATCH, library, which, folder / which)
    watch(baseline, state, "load(read(sys.argv[1]))", new)

    explain: list[str | Path] = [PROGRAM, "explain", "--state", state]
    changed = "tampering_or_rebuild"
    yield timed("one bit in libtorch's median module", [*explain, "1"], changed, baseline)
    yield timed("one bit in its largest module", [*explain, "2"], changed, baseline)
    yield timed("new code", [*explain, "3"], "new_code", baseline)
    explain += ["--baseline", baseline]
    for which in ("median", "largest"):
        what = f"a file: one bit in the {which} module"
        yield timed(what, [*explain, folder / which], changed, baseline)
    yield timed("a file: new code", [*explain, new], "new_code", baseline)


def upgrade(folder: Path) -> Iterator[Row]:
    old, new, state = folder / "old.baseline", folder / "new.baseline", folder / "upgrade"
    run(scan(INPUTS / "libtorch-2.5.1-generic", old))
    run(scan(INPUTS / "libtorch-2.6.0", new))
    watch(old, state, "load_mapped(sys.argv[1])", INPUTS / "libtorch-2.6.0/lib/libtorch_cuda.so")
    alerts = [
        json.loads(line)
        for line in run([PROGRAM, "alerts", "--state", state, "--json"], [1]).splitlines()
    ]
    causes: Counter[str] = Counter()
    for alert in alerts:
        command: Command = [PROGRAM, "explain", "--state", state, "--baseline", new, "--json"]
        causes.update(json.loads(run([*command, str(alert["id"])]).splitlines()[0])["causes"])
    severities = ", ".join(alert["severity"] for alert in alerts)
    yield Row(
        "all of libtorch 2.6.0 under the baseline of 2.5.1",
        f"{causes.total()} findings in {len(alerts)} alerts ({severities}); "
        f"{causes['update']} explained as `update`",
        "all",
        list(causes) == ["update"],
    )


def measure(folder: Path) -> Iterator[Row]:
    yield from speed(folder)
    yield from upgrade(folder)
