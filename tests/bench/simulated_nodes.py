"""State folders of a made-up fleet, filled with copies of what one real agent has stored."""

import contextlib
import functools
import hashlib
import random
import shutil
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

OWNERS_OF_NODE = 20
MODULES_OF_OWNER = 100
NODES_OF_JOB = 10
NODES_OF_IMAGE = 25
STOCK_MODULES = 3000
# Of an owner's modules, so many are in every job, and so many belong to its container image.
EVERYWHERE, OWN = 10, 20
# The miner is on every so many nodes.
MINER_STEP = 25
DAY = 86_400_000


@functools.cache
def digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


@contextlib.contextmanager
def opened(file: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA synchronous = OFF")
        with database:
            yield database


@dataclass
class Job:
    name: str
    image: str
    workload: str
    time: int
    digests: list[str]  # Those of the container image come last.
    alert: str | None  # Its kind.

    @property
    def owner(self) -> str:
        return f"job {self.name}, image {self.image}"


class SimulatedNodes:
    """`template` has one alert, with mining traits, and an inventory."""

    def __init__(self, template: Path, count: int) -> None:
        self.template, self.count = template, count
        self.now = int(time.time() * 1000)
        self.job = functools.lru_cache(OWNERS_OF_NODE)(self.make_job)

    def make_job(self, number: int, modules: int = MODULES_OF_OWNER) -> Job:
        chance = random.Random(number)
        # A few container images have most of the jobs.
        image = int(chance.random() ** 2 * self.count / NODES_OF_IMAGE)
        age = chance.uniform(0, 30)
        # The fleet has been declaring its workloads for a month.
        is_declared = chance.random() > 0.1 + age / 75
        stock = random.Random(image).sample(
            range(EVERYWHERE, STOCK_MODULES), modules - EVERYWHERE - OWN
        )
        digests = [digest(f"stock {index}") for index in [*range(EVERYWHERE), *stock]]
        digests += [digest(f"image {image} {index}") for index in range(OWN)]
        troubles = chance.choices(["unknown", "uncovered", None], [2, 1, 97])
        return Job(
            f"team-{image % 40}/Job/train-{number}",
            f"registry.example.com/team-{image % 40}/trainer:{image}",
            f"train-{image}" if is_declared else "",
            self.now - int(age * DAY),
            digests,
            troubles[0] if is_declared else "undeclared",
        )

    def jobs_on(self, node: int) -> list[Job]:
        first = node // NODES_OF_JOB * OWNERS_OF_NODE
        return [self.job(first + index) for index in range(OWNERS_OF_NODE)]

    def write(self, folder: Path, jobs: list[Job], has_miner: bool = False) -> Path:
        ignored = shutil.ignore_patterns("node.key", "handover*", "last-good", "reserve")
        shutil.copytree(self.template, folder, ignore=ignored, copy_function=shutil.copy)
        with opened(folder / "inventory.db") as inventory:
            if not has_miner:
                inventory.executescript("DELETE FROM loads; DELETE FROM owners")
            for job in jobs:
                self.add_owner(inventory, job)
        with opened(folder / "alerts.db") as alerts:
            for job in jobs:
                if job.alert:
                    self.add_alert(alerts, job)
            if not has_miner:
                for table in "modules", "processes", "alert_owners":
                    alerts.execute(f"DELETE FROM {table} WHERE alert = 1")
                alerts.execute("DELETE FROM alerts WHERE id = 1")
        return folder

    def add_owner(self, inventory: sqlite3.Connection, job: Job) -> None:
        owner = inventory.execute(
            "INSERT INTO owners VALUES(NULL, ?, '', '', ?, '', ?, ?, ?, 0)",
            (job.image, job.name, job.workload, job.time, len(job.digests)),
        ).lastrowid
        libraries = ["torch_cuda", "cublasLt", "cudnn_ops", "nccl", "fused_ops"]
        inventory.executemany(
            "INSERT OR IGNORE INTO sources VALUES(?, ?, 'image', 'torch', '2.9.1')",
            [
                (100 + index, f"/opt/venv/lib/python3.12/site-packages/torch/lib/lib{name}.so")
                for index, name in enumerate(libraries)
            ],
        )
        own = "listed" if job.workload else "unlisted"
        places = [(100 + index % 4, "stock") for index in range(len(job.digests) - OWN)]
        inventory.executemany(
            "INSERT INTO loads VALUES(?, ?, ?, ?, ?, ?)",
            [
                (owner, module, *place, job.time, job.time)
                for module, place in zip(job.digests, places + [(104, own)] * OWN, strict=True)
            ],
        )

    def add_alert(self, alerts: sqlite3.Connection, job: Job) -> None:
        modules = {"undeclared": job.digests[-OWN:], "unknown": job.digests[-2:]}.get(
            job.alert or "", []
        )
        alert = alerts.execute(
            "INSERT INTO alerts(workload, kind, mining, reason, path, first_seen, last_seen, count) "
            "VALUES(?, ?, 0, 'a made-up finding', '', ?, ?, ?)",
            (job.workload, job.alert, job.time, job.time, len(modules) or 1),
        ).lastrowid
        alerts.execute(
            "INSERT INTO alert_owners VALUES(?, ?, ?, ?)",
            (alert, job.owner, job.alert == "undeclared", digest(job.name)[:24]),
        )
        alerts.executemany(
            "INSERT INTO modules SELECT ?, 'sha256:' || ?, 1, '/opt/ops/libfused_ops.so', '', process, "
            "json_set(facts, '$.mining_traits', json('[]'), '$.time', '1970-01-01T00:00:00Z') "
            "FROM modules WHERE alert = 1",
            [(alert, module) for module in modules],
        )
        namespace, controller = job.name.split("/", 1)
        alerts.execute(
            "INSERT INTO processes SELECT ?, key, json_set(facts, "
            "'$.container', json_object('id', 'f00d', 'image', ?), "
            "'$.pod', json_object('namespace', ?, 'name', 'rank', 'uid', 'u', 'owner', ?)) "
            "FROM processes WHERE alert = 1",
            (alert, job.image, namespace, controller),
        )
