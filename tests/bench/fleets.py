"""A fleet of 5,000 simulated nodes, sent by the real sender to a real PostgreSQL."""

import contextlib
import itertools
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import BUILD, DRIVER, PROGRAM, ROOT, Command, Row, run, seconds, side_by_side
from simulated_nodes import MINER_STEP, SimulatedNodes, digest

sys.path.append(str(ROOT / "tests/e2e"))
from agents import Agent, own_cgroup, own_memory  # noqa: E402
from browser import Page  # noqa: E402
from harness import FOREIGN, GOOD, Warden, digest_of, loading, python  # noqa: E402
from postgres import Fleet, PgBouncer, PostgreSQL  # noqa: E402

NODES = int(os.environ.get("CUWARDEN_BENCH_NODES", 5000))
IDLE_SENDERS = min(NODES, 500)
IDLE_SECONDS = 60
FINDINGS = 20
ROUNDS = 5
# PostgreSQL's defaults suit a database of some hundred megabytes.
SETTINGS = {"shared_buffers": "2GB", "max_wal_size": "4GB"}


def cpu_seconds(pid: int) -> float:
    """With its children, living and dead."""
    total = 0.0
    with contextlib.suppress(OSError):
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
        total += time.clock_gettime(~pid << 3 | 2) + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(cpu_seconds(int(child)) for child in children)
    return total


def command(fleet: Fleet, login: str, *words: str | Path) -> Command:
    return [PROGRAM, "fleet", *words, "--database", fleet.url(login)]


def fill(fleet: Fleet, nodes: SimulatedNodes, folder: Path) -> None:
    """The first folders stay, for senders that idle."""

    def send(number: int) -> None:
        state = nodes.write(folder / str(number), nodes.jobs_on(number), number % MINER_STEP == 0)
        fleet.send(state, f"gpu-{number}").succeeded()
        if number >= IDLE_SENDERS:
            shutil.rmtree(state)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(send, range(nodes.count)))
    # What autovacuum does within minutes.
    fleet.sql("VACUUM ANALYZE")


def queries(large: Fleet, small: Fleet) -> Iterator[Row]:
    asked = {
        "alerts": ["alerts"],
        "alerts --json": ["alerts", "--json"],
        "inventory --digest, of the miner": ["inventory", "--digest", digest_of(FOREIGN)],
        "inventory --digest, of one container image": [
            "inventory",
            "--digest",
            digest("image 0 0"),
        ],
        "inventory --digest, in every job": ["inventory", "--digest", digest("stock 0")],
    }
    for name, words in asked.items():
        # `alerts` gives 1 if it lists any.
        either = ["sh", "-c", '"$@"; [ $? -le 1 ]', "-"]
        commands = [[*either, *command(fleet, "reader", *words)] for fleet in (large, small)]
        lines = [run(each).count("\n") - ("--json" not in words) for each in commands]
        times = side_by_side(commands, ROUNDS)
        yield Row(
            f"`fleet {name}`", f"{times[0]:.3f} s for {lines[0]:,} lines", "1 s", times[0] <= 1
        )
        growth, allowed = times[0] / times[1], lines[0] / lines[1]
        text = f"{growth:.1f} times the {times[1]:.3f} s for {lines[1]:,} lines"
        yield Row("against a tenth of the fleet", text, f"{allowed:.1f} times", growth <= allowed)


def other_commands(fleet: Fleet) -> Iterator[Row]:
    # All but a few nodes are still in touch.
    fleet.sql("UPDATE cuwarden.nodes SET last_seen = now() WHERE id % 100 <> 0")
    fleet.sql("UPDATE cuwarden.nodes SET last_seen = now() - interval '1 hour' WHERE id % 100 = 0")
    miner = fleet.alerts("--severity", "critical")[0]
    page = BUILD / "fleet-report.html"
    for words in (
        ["explain", str(miner["id"])],
        ["nodes", "--all"],
        ["inventory", "--since", "1d"],
        ["inventory"],
        ["report", "-o", str(page)],
        ["prune"],
    ):
        start = time.perf_counter()
        assert fleet(*words).status <= 1
        name = " ".join(words if words[0] == "inventory" else words[:1])
        yield Row(f"`fleet {name}`, once", f"{time.perf_counter() - start:.2f} s")
    start = time.perf_counter()
    texts = Page(page).texts
    took = time.perf_counter() - start
    assert any(text.endswith(f" of {NODES} nodes are well") for text in texts)
    yield Row("the report in Chromium", f"{page.stat().st_size / 1e3:.0f} kB, read in {took:.1f} s")


def ingestion(fleet: Fleet, nodes: SimulatedNodes, folder: Path, owners: int) -> Row:
    """COPY takes what the sender has just stored, in binary, under new owners' numbers."""
    psql = [*fleet.postgres.psql_line("admin", fleet.name), "-c"]
    rows = folder / "rows"
    pairs = []
    for turn in range(ROUNDS):
        name = f"backlog-{owners}-{turn}"
        jobs = [nodes.make_job(1_000_000 + number) for number in range(owners)]
        for job in jobs:
            job.alert = None
        state = nodes.write(folder / name, jobs)
        fleet.sql("CHECKPOINT", "postgres")
        sending = seconds(
            command(fleet, "node", "send", "--once", "--state", state, "--node", name)
        )
        own = f"""
            SELECT owner + (1::bigint << 40), source, l.first_seen, l.last_seen, digest, l.status
            FROM cuwarden.loads l JOIN cuwarden.owners o ON o.id = owner
            JOIN cuwarden.nodes n ON n.id = node WHERE n.name = '{name}' ORDER BY 1, 5"""
        run([*psql, f"\\copy ({' '.join(own.split())}) TO '{rows}' BINARY"])
        fleet.sql("CHECKPOINT", "postgres")
        pairs.append((sending, seconds([*psql, f"\\copy cuwarden.loads FROM '{rows}' BINARY"])))
    sent, copied = (statistics.median(times) for times in zip(*pairs, strict=True))
    count = sum(len(job.digests) for job in jobs)
    text = f"{count / sent:,.0f} rows a second, {copied / sent:.2f} of COPY's {count / copied:,.0f}"
    return Row(f"a node's backlog of {count:,} rows", text, "0.33", copied / sent >= 1 / 3)


def sizes(fleet: Fleet) -> Iterator[Row]:
    def count(table: str) -> str:
        return f"{int(fleet.sql(f'SELECT count(*) FROM cuwarden.{table}')):,}"

    def size(expression: str) -> str:
        return f"{int(fleet.sql(f'SELECT {expression}')) / 1e6:,.0f} MB"

    yield Row(
        "the fleet",
        f"{count('nodes')} nodes, {count('loads')} inventory rows, {count('alerts')} alerts from "
        f"{count('node_alerts')} on the nodes",
    )
    whole, loads = (
        "pg_database_size(current_database())",
        "pg_total_relation_size('cuwarden.loads')",
    )
    yield Row("its database", f"{size(whole)}, of which the inventory's rows take {size(loads)}")


def idle_load(fleet: Fleet, folder: Path) -> Iterator[Row]:
    senders = [
        fleet.start_sender(folder / str(number), f"gpu-{number}") for number in range(IDLE_SENDERS)
    ]
    for sender in senders:
        assert "sending" in sender.stderr.readline()
    # By then each has told of its agent's end.
    time.sleep(35)
    pids = [fleet.postgres.process.pid, fleet.door.process.pid, senders[0].pid]
    log = fleet.sql("SELECT pg_current_wal_lsn()")
    before = [cpu_seconds(pid) for pid in pids]
    time.sleep(IDLE_SECONDS)
    server, pooler, one = (
        100 * (cpu_seconds(pid) - used) / IDLE_SECONDS
        for pid, used in zip(pids, before, strict=True)
    )
    written = int(fleet.sql(f"SELECT pg_current_wal_lsn() - '{log}'")) / IDLE_SECONDS
    text = f"{server:.2f}% of a core in PostgreSQL and {pooler:.2f}% in PgBouncer"
    yield Row(f"{IDLE_SENDERS} idle senders", f"{text}, {written / 1e3:.1f} kB of WAL a second")
    yield Row("one idle sender", f"{one:.2f}% of a core, {own_memory(pids[2]) / 1e6:.1f} MB")


def time_to_show(fleet: Fleet, agent: Agent) -> Row:
    fleet.start_sender(agent.start("--default-workload", "train").state, "real")
    job = agent.spawn(python("for name in sys.stdin: load(read(name.strip()))"))
    module = ROOT / "demo/modules/scanner-style.ptx"
    samples = []
    for count in range(1, FINDINGS + 1):
        time.sleep(0.37)
        start = time.perf_counter()
        print(module, file=job.stdin, flush=True)
        while [a["count"] for a in fleet.alerts("--digest", digest_of(module))] != [count]:
            time.sleep(0.05)
        samples.append(time.perf_counter() - start)
    agent.warden.finish(job)
    text = f"median {statistics.median(samples):.2f} s, slowest of {FINDINGS} {max(samples):.2f} s"
    return Row("from a load to `fleet alerts`", text, "5 s", max(samples) <= 5)


def measure(folder: Path) -> Iterator[Row]:
    warden = Warden(folder, DRIVER)
    with (
        own_cgroup() as cgroup,
        contextlib.closing(Agent(warden, cgroup)) as agent,
        PostgreSQL(folder, **SETTINGS) as postgres,
        PgBouncer(folder, postgres, pool_size=10) as pooler,
        Fleet(warden, postgres, pooler) as large,
        Fleet(warden, postgres, pooler) as small,
    ):
        agent.allow("train", GOOD)
        agent.start("--default-workload", "train").run(loading(FOREIGN)).succeeded()
        agent.stop()
        template = Path(agent.state.rename(folder / "template"))
        # The simulated agents are on duty.
        (duty,) = template.glob("on-duty*")
        duty.write_text(duty.read_text().replace("stopped", "on duty"))
        fill(small.init(), SimulatedNodes(template, NODES // 10), folder / "small")
        nodes = SimulatedNodes(template, NODES)
        before = cpu_seconds(postgres.process.pid)
        fill(large.init(), nodes, folder / "large")
        used = cpu_seconds(postgres.process.pid) - before
        yield from sizes(large)
        yield Row("taking all of it in", f"{used:.0f} s of CPU in PostgreSQL")
        yield from itertools.chain(queries(large, small), other_commands(large))
        for owners in 20, 2000:
            yield ingestion(large, nodes, folder, owners)
        yield from idle_load(large, folder / "large")
        yield time_to_show(large, agent)
