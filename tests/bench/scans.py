"""How fast `scan` and `verify` are on PyTorch, and how well they do there."""

import json
import os
import random
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from measure import (
    BUILD,
    DRIVER,
    INPUTS,
    PROGRAM,
    ROOT,
    Command,
    Row,
    peak_memory,
    run,
    seconds,
    side_by_side,
)

LIBTORCH = INPUTS / "libtorch-2.10/lib/libtorch_cuda.so"
TWO_BUILDS = [INPUTS / f"libtorch-2.5.1-{name}/lib/libtorch_cuda.so" for name in ("mkl", "generic")]
ENVIRONMENT = INPUTS / "pytorch"


def scan(path: Path, baseline: Path) -> Command:
    return [PROGRAM, "scan", path, "--workload", "bench", "-o", baseline]


def ratio(what: str, measured: float, other: float, name: str, limit: float) -> Row:
    return Row(
        what,
        f"{measured:.2f} s, {measured / other:.2f} × {name} ({other:.2f} s)",
        f"{limit} ×",
        measured <= limit * other,
    )


def against_openssl(what: str, path: Path, files: list[Path], baseline: Path) -> Row:
    listed = baseline.with_suffix(".files")
    listed.write_text("\0".join(map(str, files)))
    verify, openssl = side_by_side(
        [
            [PROGRAM, "verify", path, "--baseline", baseline],
            ["xargs", "-0a", listed, "openssl", "dgst", "-sha256"],
        ],
        5,
    )
    return ratio(what, verify, openssl, "`openssl dgst`", 1.5)


def libtorch(folder: Path) -> Iterator[Row]:
    baseline = folder / "libtorch.baseline"
    cores = str(len(os.sched_getaffinity(0)))
    scanning, floor = side_by_side(
        [scan(LIBTORCH, baseline), [BUILD / "tests/floor-bench", LIBTORCH, cores]], 3
    )
    yield ratio("`scan` of libtorch_cuda.so 2.10", scanning, floor, "unpacking and hashing", 1.15)

    (folder / "dump").mkdir()
    dumping = seconds(
        [INPUTS / "cuobjdump/bin/cuobjdump", "-xelf", "all", LIBTORCH], folder / "dump"
    )
    shutil.rmtree(folder / "dump")
    yield ratio("the same", scanning, dumping, "`cuobjdump -xelf all`", 0.5)

    memory = peak_memory(scan(LIBTORCH, baseline)) / 1e6
    yield Row("its memory", f"{memory:.0f} MB", "512 MB", memory <= 512)
    yield against_openssl("`verify` of it", LIBTORCH, [LIBTORCH], baseline)


def environment(folder: Path) -> Iterator[Row]:
    baseline = folder / "environment.baseline"
    took = seconds(scan(ENVIRONMENT, baseline))
    size = baseline.stat().st_size / 1e6
    records = [
        json.loads(line)
        for line in run([PROGRAM, "baseline", "show", "--json", baseline]).splitlines()
    ]
    yield Row("`scan` of a PyTorch environment", f"{took:.1f} s, {records[0]['modules']} modules")
    yield Row("its baseline", f"{size:.1f} MB", "20 MB", size <= 20)

    watch: list[str | Path] = [PROGRAM, "run", "--baseline", baseline]
    alone, watched = side_by_side([["/bin/true"], [*watch, "--", "/bin/true"]], 21)
    added = 1000 * (watched - alone)
    yield Row("which adds to the start of `run`", f"{added:.0f} ms", "100 ms", added <= 100)

    files = [file for file in ENVIRONMENT.rglob("*") if file.is_file() and not file.is_symlink()]
    yield against_openssl("`verify` of the environment", ENVIRONMENT, files, baseline)

    paths = {source["path"] for record in records[1:] for source in record["sources"]}
    libraries = sorted(path for path in paths if ".so" in Path(path).name)
    events = folder / "environment.jsonl"
    workload = "import torch; from client import *; [load_library(path) for path in sys.argv[1:]]"
    variables = [f"PYTHONPATH={ROOT}/tests/e2e", f"LD_LIBRARY_PATH={DRIVER.parent}"]
    run(
        [
            *watch,
            "--events",
            events,
            "--",
            "env",
            *variables,
            ENVIRONMENT / "bin/python",
            "-c",
            workload,
            *libraries,
        ]
    )
    verdicts = Counter(json.loads(line).get("verdict") for line in events.read_text().splitlines())
    yield Row(
        f"modules that its {len(libraries)} libraries register, on the real driver",
        ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()),
        "all known",
        list(verdicts) == ["known"],
    )


def write_weights(folder: Path) -> list[Path]:
    """20 GB, half as plain files and half as PyTorch's checkpoints, which are zip files."""
    folder.mkdir()
    tensor = random.Random(1).randbytes(100_000_000)
    for number in range(2):
        with open(folder / f"{number}.safetensors", "wb") as plain:
            plain.writelines([tensor] * 50)
        with zipfile.ZipFile(folder / f"{number}.pt", "w") as checkpoint:
            for index in range(50):
                checkpoint.writestr(f"model/data/{index}", tensor)
    os.sync()
    return sorted(folder.iterdir())


def weights(folder: Path) -> Iterator[Row]:
    baseline = folder / "environment.baseline"
    files = write_weights(folder / "weights")
    # They do not fit in memory beside the environment, so they come from the disk each time.
    uncache = 'for f; do dd if="$f" iflag=nocache count=0 status=none; done'
    forget: Command = ["sh", "-c", uncache, "-", *files]
    verify: Command = [PROGRAM, "verify", ENVIRONMENT, "--baseline", baseline]
    for name, command in {
        "verify": verify,
        "scan": scan(ENVIRONMENT, folder / "w.baseline"),
    }.items():
        beside = [*command[:3], folder / "weights", *command[3:]]
        _, reading, _, _, alone, both = side_by_side(
            [forget, ["cat", *files], forget, verify, command, beside], 3
        )
        what = f"what 20 GB of weights add to `{name}` of the environment"
        yield ratio(what, both - alone, reading, "`cat`", 1)
    shutil.rmtree(folder / "weights")


def squashfs(folder: Path) -> Iterator[Row]:
    image, unpacked = folder / "environment.sqsh", folder / "unpacked"
    baseline = folder / "environment.baseline"
    for name, options in {"gzip": [], "Enroot's default": ["-comp", "lzo", "-noD"]}.items():
        run(["mksquashfs", ENVIRONMENT, image, "-noappend", "-quiet", *options])
        verify: list[Command] = [
            [PROGRAM, "verify", path, "--baseline", baseline] for path in (ENVIRONMENT, image)
        ]
        scans = [scan(path, folder / "image.baseline") for path in (ENVIRONMENT, image)]
        unpacking, _, *times = side_by_side(
            [["unsquashfs", "-q", "-d", unpacked, image], ["rm", "-r", unpacked], *scans, *verify],
            3,
        )
        for command, (plain, packed) in {"scan": times[:2], "verify": times[2:]}.items():
            what = f"`{command}` of it as a SquashFS image, {name}"
            yield ratio(what, packed, unpacking + plain, "`unsquashfs` and the folder", 1.5)
        memory = peak_memory(scans[1]) / 1e6
        yield Row("the memory of that scan", f"{memory:.0f} MB", "512 MB", memory <= 512)
    image.unlink()


def two_builds(folder: Path) -> Iterator[Row]:
    baseline = folder / "mkl.baseline"
    run(scan(TWO_BUILDS[0], baseline))
    lines = run([PROGRAM, "verify", "--json", TWO_BUILDS[1], "--baseline", baseline], [0, 1])
    events = [json.loads(line) for line in lines.splitlines()]
    rest = [event for event in events if event["verdict"] != "equivalent"]
    share = 1 - len(rest) / len(events)
    yield Row(
        "libtorch 2.5.1 under the baseline of another build",
        f"{len(events) - len(rest)} of {len(events)} equivalent, {share:.1%}",
        "65%",
        share >= 0.65,
    )
    only_data = sum(event["reason"].startswith("only data differs") for event in rest)
    yield Row(
        "of the rest, only data differs",
        f"{only_data} of {len(rest)}",
        "all",
        only_data == len(rest),
    )


def growth(folder: Path) -> Iterator[Row]:
    cubin = (ROOT / "tests/fixtures/sm_100.cubin").read_bytes()
    sizes = {"small": 3000, "large": 30000}
    for name, count in sizes.items():
        for number in range(0, count, 10):
            modules = [cubin.replace(b"scale", b"%05d" % (number + i)) for i in range(10)]
            file = folder / name / str(number // 1000) / f"{number}.so"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b"host" + b"".join(modules))
    small, large = side_by_side(
        [scan(folder / name, folder / f"{name}.baseline") for name in sizes], 5
    )
    yield ratio("`scan` of 30,000 modules", large, small, "3,000 modules", 11)


def measure(folder: Path) -> Iterator[Row]:
    for part in (libtorch, environment, weights, squashfs, two_builds, growth):
        yield from part(folder)
