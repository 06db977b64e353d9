"""Whatever happens to the database or the sender, the fleet's totals end up as the nodes' own."""

import contextlib
import random
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import FOREIGN, GOOD, ROOT, digest_of, loading, python
from postgres import Fleet, PgBouncer, PostgreSQL
from runtimes import eventually

PTX = ROOT / "demo/modules/scanner-style.ptx"
# Each round loads a module that all nodes have, and one that is new.
BUSY_JOB = """
import itertools, select
for round in itertools.count():
    load(read(sys.argv[1]))
    load(read(sys.argv[2]).replace(b"scan_memory", b"k_%s_%d" % (sys.argv[3].encode(), round)))
    if select.select([sys.stdin], [], [], 0.02)[0]: break
"""
TOTALS = """SELECT (SELECT coalesce(sum(count), 0) FROM {0}alerts),
  (SELECT coalesce(sum(count), 0) FROM {0}{1}modules), (SELECT count(*) FROM {0}{1}processes)"""


def rows(file, sql):
    with contextlib.closing(sqlite3.connect(file)) as database:
        return database.execute(sql).fetchall()


def own_totals(states):
    each = [rows(state / "alerts.db", TOTALS.format("", ""))[0] for state in states]
    loads = "SELECT digest, status, first_seen, last_seen FROM loads"
    return {
        "findings, of modules, processes": [sum(column) for column in zip(*each, strict=True)],
        "loads": sorted(row for state in states for row in rows(state / "inventory.db", loads)),
        "evidence": {file.name for state in states for file in state.glob("evidence/*")},
    }


def fleet_totals(fleet):
    loads = fleet.sql("""SELECT encode(digest, 'hex'), status,
        (extract(epoch FROM first_seen) * 1000)::bigint,
        (extract(epoch FROM last_seen) * 1000)::bigint
        FROM cuwarden.loads""")
    evidence = """SELECT encode(digest, 'hex') FROM cuwarden.evidence
        WHERE digest NOT IN (SELECT digest FROM cuwarden.alert_baselines)"""
    sums = fleet.sql(TOTALS.format("cuwarden.", "alert_"))
    cells = [line.split("|") for line in loads.splitlines()]
    return {
        "findings, of modules, processes": [int(cell) for cell in sums.split("|")],
        "loads": sorted((a, b, int(first), int(last)) for a, b, first, last in cells),
        "evidence": set(fleet.sql(evidence).split()),
    }


@contextlib.contextmanager
def sender_held_in_a_write(fleet, table):
    """Waits until a sender is in the middle of a transaction, which the table's lock holds up."""
    command = fleet.postgres.psql_line("admin", fleet.name)
    holder = subprocess.Popen(command, stdin=subprocess.PIPE, env={}, text=True)
    try:
        print(f"BEGIN; LOCK cuwarden.{table} IN SHARE MODE;", file=holder.stdin, flush=True)
        waiting = f"""SELECT pid FROM pg_locks WHERE NOT granted AND mode = 'RowExclusiveLock'
            AND relation = 'cuwarden.{table}'::regclass"""
        eventually(lambda: fleet.sql(waiting), f"a sender that waits for {table}")
        yield
    finally:
        holder.kill()
        holder.communicate()


@pytest.mark.parametrize("pooled", [False, True])
def test_crashes_of_the_database_and_kills_of_the_senders(real, nodes, tmp_path, pooled):
    seed = random.randrange(1 << 32)
    print("seed", seed)
    chance = random.Random(seed)
    agents = [nodes(name).start("--default-workload", "train") for name in ("a", "b")]
    with (
        PostgreSQL(tmp_path) as postgres,
        PgBouncer(tmp_path, postgres) as pooler,
        Fleet(real, postgres, pooler if pooled else None) as fleet,
    ):
        fleet.init()
        jobs = [node.spawn(python(BUSY_JOB, FOREIGN, PTX, node.name)) for node in agents]
        senders = [fleet.start_sender(node.state, node.name) for node in agents]

        def restart(index):
            assert senders[index].poll() is None, senders[index].stderr.read()
            senders[index].kill()
            senders[index] = fleet.start_sender(agents[index].state, agents[index].name)

        for table in "alert_hosts", "job_days", "evidence":
            for _ in range(8):
                time.sleep(chance.uniform(0.01, 0.6))
                restart(chance.randrange(2))
            # The server goes on with these writes, and nobody hears how they end.
            with sender_held_in_a_write(fleet, table):
                restart(0)
                restart(1)
            with sender_held_in_a_write(fleet, table):
                postgres.stop()
            postgres.start()

        for node, job in zip(agents, jobs, strict=True):
            node.warden.finish(job, "\n").succeeded()
            said = node.stop()
            assert {event["type"] for event in said.events} == {"load"}
            assert all(event["alert"] for event in said.events)
            assert not [event for event in node.events("agent") if "failed" in event["status"]]
            assert sum(alert["count"] for alert in node.alerts()) == len(said.events)
        expected = own_totals([node.state for node in agents])
        assert len(expected["loads"]) > 100 and len(expected["evidence"]) > 50
        with contextlib.suppress(AssertionError):
            eventually(lambda: fleet_totals(fleet) == expected, "the totals", 120, 0.5)
        assert fleet_totals(fleet) == expected
        counted = fleet.sql("SELECT evidence_bytes FROM cuwarden.settings")
        assert fleet.sql("SELECT sum(size) FROM cuwarden.evidence") == counted


def test_a_database_that_goes_back_in_time_gets_it_all_again(real, nodes, tmp_path):
    """As after a failover to a standby that was behind. The pooler hides that from the sender."""
    node = nodes("a").start("--default-workload", "train")
    with (
        PostgreSQL(tmp_path) as postgres,
        PgBouncer(tmp_path, postgres) as pooler,
        Fleet(real, postgres, pooler) as fleet,
    ):
        fleet.init().start_sender(node.state, "a")
        job = node.spawn(python("for name in sys.stdin: load(read(name.strip()))"))

        def load(file, count):
            print(file, file=job.stdin, flush=True)
            eventually(lambda: sum(a["count"] for a in fleet.alerts()) == count, "the finding")

        load(FOREIGN, 1)
        postgres.stop()
        shutil.copytree(postgres.data, tmp_path / "standby")
        postgres.start()
        eventually(lambda: fleet("alerts").status == 1, "the pooler")
        load(PTX, 2)
        postgres.stop()
        postgres.data = tmp_path / "standby"
        postgres.start()
        eventually(lambda: fleet("alerts").status == 1, "the pooler")
        load(PTX, 3)
        node.warden.finish(job).succeeded()
        node.stop()
        eventually(lambda: fleet_totals(fleet) == own_totals([node.state]), "the totals")


def test_200_nodes_at_once_are_one_alert(real, postgres, proof_of_work):
    real.trust(GOOD)
    for files in [FOREIGN, proof_of_work], [PTX]:
        real.run(loading(*files)).succeeded()
    with Fleet(real, postgres) as fleet:
        fleet.init()

        def work(number):
            state = shutil.copytree(real.state, real.folder / f"gpu-{number}")
            fleet.send(state, state.name).succeeded()
            # Responders work meanwhile.
            if number % 20 == 19:
                fleet("alerts", "ack", 2, 1, "--undo").succeeded()
                fleet("prune").succeeded()

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(work, range(200)))
        alerts = fleet.alerts()
        assert [(a["count"], a["host_count"], a["process_count"]) for a in alerts] == [
            (400, 200, 200),
            (200, 200, 200),
        ]
        assert {alert["id"] for alert in alerts} == {1, 2}
        assert fleet.lines("explain", digest_of(PTX))[1]["rarity"]["host_count"] == 200
        # Three modules and the baseline.
        assert fleet.sql("SELECT count(*) FROM cuwarden.evidence") == "4"
    assert "deadlock" not in (postgres.folder / "log").read_text()


def test_two_senders_and_a_new_name_count_nothing_twice(fleet, nodes):
    node = nodes("a").start("--default-workload", "train")
    fleet.start_sender(node.state, "a")
    fleet.start_sender(node.state, "a")
    for _ in range(10):
        node.run(loading(FOREIGN)).succeeded()
    eventually(lambda: [alert["count"] for alert in fleet.alerts()] == [10], "ten findings")
    assert "has also reported as a;" in fleet.send(node.state, "renamed").succeeded().err
    (alert,) = fleet.alerts()
    assert (alert["count"], alert["process_count"], alert["hosts"]) == (10, 10, ["a"])


def test_a_copy_of_a_state_folder_hides_no_finding(fleet, nodes):
    """As from a machine image, or from a snapshot of the same machine."""

    def load(node, times):
        node.start("--default-workload", "train")
        for _ in range(times):
            node.run(loading(FOREIGN)).succeeded()
        node.stop()
        fleet.send(node.state, node.name).succeeded()

    def copy(source, target):
        shutil.rmtree(target, ignore_errors=True)
        return shutil.copytree(
            source, target, ignore=shutil.ignore_patterns("handover*", "on-duty*")
        )

    a, b = nodes("a"), nodes("b")
    load(a, 1)
    snapshot = copy(a.state, a.warden.folder / "snapshot")
    load(a, 5)
    # The copy counts the first finding again. Of the snapshot's new ones, only one is certain.
    for node, count in (b, 6 + 3), (a, 9 + 1):
        fleet("alerts", "ack", 1).succeeded()
        copy(snapshot, node.state)
        load(node, 2)
        (alert,) = fleet.alerts("--kind", "unknown")
        assert (alert["count"], alert["hosts"]) == (count, ["a", "b"])


def test_a_store_that_replaces_a_damaged_one_adds_to_the_fleet(fleet, nodes):
    node = nodes("a").start("--default-workload", "train")
    node.run(loading(FOREIGN, GOOD)).succeeded()
    node.stop()
    fleet.send(node.state, "a").succeeded()
    (node.state / "alerts.db").write_bytes(b"damaged" * 1000)
    fleet.send(node.state, "a").refused(2, "not all is sent", "alerts.db")
    assert "not all is sent" in fleet.nodes()["a"]["problems"][0]
    assert len(fleet.lines("inventory", "--digest", digest_of(GOOD))) == 1

    node.start("--default-workload", "train").run(loading(FOREIGN)).succeeded()
    node.stop()
    assert [alert["id"] for alert in node.alerts("--kind", "unknown")] == [1]
    fleet.send(node.state, "a").succeeded()
    assert [alert["count"] for alert in fleet.alerts("--kind", "unknown")] == [2]
