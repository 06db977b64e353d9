"""What the in-process sensor costs a workload."""

import json
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import BUILD, DRIVER, PROGRAM, ROOT, Row, run, side_by_side

# Waking a process takes very uneven time in a virtual machine, so the median run is reported.
RUNS = 5
SIZES = [4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20]


@dataclass
class Times:
    size: int
    load_ns: int
    sha256_ns: int
    round_trip_ns: int

    def share_of_target(self) -> float:
        return self.load_ns / (2 * self.round_trip_ns + 1.2 * self.sha256_ns)

    def row(self, words: list[str]) -> Row:
        return Row(
            " ".join(words),
            f"{self.load_ns / 1000:.0f} µs, {self.share_of_target():.2f} of the target",
            f"2 × {self.round_trip_ns / 1000:.0f} µs + 1.2 × {self.sha256_ns / 1000:.0f} µs",
            self.share_of_target() <= 1,
        )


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
        command = [*watch, *flags, "--", BUILD / "tests/load-bench", DRIVER, *modules]
        runs = [
            [Times(**json.loads(line)) for line in run(command).splitlines()] for _ in range(RUNS)
        ]
        for module, samples in zip(modules, zip(*runs, strict=True), strict=True):
            times = sorted(samples, key=Times.share_of_target)[RUNS // 2]
            yield times.row([f"known {module.suffix[1:]} of {times.size >> 10} KiB", *flags[:1]])

    alone, watched = side_by_side([["/bin/true"], [*watch, "--", "/bin/true"]], 201)
    added = 1000 * (watched - alone)
    yield Row("added to a command without CUDA", f"{added:.1f} ms", "5 ms", added <= 5)

    many = ["sh", "-c", "for i in $(seq 500); do /bin/true; done"]
    alone, watched = side_by_side([many, [*watch, "--", *many]], 7)
    added = 1000 * (watched - alone) / 500
    yield Row("added to each process below it", f"{added:.2f} ms", "5 ms", added <= 5)
