"""What the in-process sensor costs a workload."""

import json
import random
import struct
from collections.abc import Iterator
from pathlib import Path

from measure import BUILD, DRIVER, PROGRAM, ROOT, Row, run, side_by_side

TIMES = ["load", "round_trip", "sha256"]
SIZES = [4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20]


def fatbin_of_size(size: int) -> bytes:
    """One opaque entry. What a known module holds makes no difference to its cost."""
    payload = random.Random(size).randbytes(size - 80)
    entry = struct.pack("<HHIQ", 8, 0x101, 64, len(payload)).ljust(64, b"\0")
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, size - 16) + entry + payload


def measure(folder: Path) -> Iterator[Row]:
    modules = [folder / f"{size}.fatbin" for size in SIZES] + [folder / "large.ptx"]
    for size, module in zip(SIZES, modules, strict=False):
        module.write_bytes(fatbin_of_size(size))
    modules[-1].write_text((ROOT / "tests/fixtures/sm_90.ptx").read_text() + "// pad\n" * 150_000)
    baseline = folder / "loads.baseline"
    run([PROGRAM, "scan", *modules, "--workload", "bench", "-o", baseline])
    watch: list[str | Path] = [PROGRAM, "run", "--baseline", baseline, "--error-exitcode", "1"]

    for flags in ([], ["--enforce"], ["--events", str(folder / "events.jsonl")]):
        lines = run([*watch, *flags, "--", BUILD / "tests/load-bench", DRIVER, *modules])
        for module, line in zip(modules, lines.splitlines(), strict=True):
            times = json.loads(line)
            load, round_trip, sha256 = (times[f"{name}_ns"] / 1000 for name in TIMES)
            allowed = 2 * round_trip + 1.2 * sha256
            yield Row(
                " ".join([f"known {module.suffix[1:]} of {times['size'] >> 10} KiB", *flags[:1]]),
                f"{load:.0f} µs, {load / allowed:.2f} of the target",
                f"2 × {round_trip:.0f} µs + 1.2 × {sha256:.0f} µs",
                load <= allowed,
            )

    alone, watched = side_by_side([["/bin/true"], [*watch, "--", "/bin/true"]], 201)
    added = 1000 * (watched - alone)
    yield Row("added to a command without CUDA", f"{added:.1f} ms", "5 ms", added <= 5)

    many = ["sh", "-c", "for i in $(seq 500); do /bin/true; done"]
    alone, watched = side_by_side([many, [*watch, "--", *many]], 7)
    added = 1000 * (watched - alone) / 500
    yield Row("added to each process below it", f"{added:.2f} ms", "5 ms", added <= 5)
