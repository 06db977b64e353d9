"""What a fleet's retention takes, and what it leaves."""

import contextlib
import sqlite3

from fleet_helpers import MODEL, PTX, grow_old, runs
from harness import (
    FOREIGN,
    GOOD,
    digest_of,
    holding,
    loading,
)
from runtimes import eventually


def test_prune_applies_the_retention_and_nothing_comes_back(fleet, nodes):
    node = nodes("a").start("--default-workload", "train")
    node.run(loading(FOREIGN)).succeeded()
    node.stop()
    fleet.send(node.state, "a").succeeded()
    assert (
        "0 alerts, 0 evidence files, loads of 0 owners, 0 nodes"
        in fleet("prune").succeeded().summary
    )
    grow_old(fleet, 91)
    runs(fleet, "b", PTX, trusted=MODEL)
    summary = fleet("prune").succeeded().summary
    assert "1 alert (1 open), 2 evidence files, loads of 1 owner, 1 node" in summary
    assert [alert["modules"][0]["digest"] for alert in fleet.alerts()] == [digest_of(PTX)]
    for table, count in (
        ("loads", 0),
        ("sources", 0),
        ("modules", 1),
        ("job_days", 1),
        ("statuses", 0),
    ):
        assert fleet.sql(f"SELECT count(*) FROM cuwarden.{table}") == str(count)
    assert fleet.sql("SELECT sum(size) FROM cuwarden.evidence") == fleet.sql(
        "SELECT evidence_bytes FROM cuwarden.settings"
    )

    # As if the node's records were as old as the fleet's were.
    fleet.sql("UPDATE cuwarden.settings SET pruned_before = now()")
    fleet.send(node.state, "a").succeeded()
    assert len(fleet.alerts()) == 1 and fleet.lines("inventory") == []


def test_prune_takes_the_old_part_of_what_lives_on(fleet, nodes):
    gone, lasting = nodes("gone"), nodes("lasting")
    for node, files in (gone, [PTX, MODEL]), (lasting, [GOOD]):
        node.start("--default-workload", "train").run(loading(*files)).succeeded()
        node.stop()
        fleet.send(node.state, node.name).succeeded()
    grow_old(fleet, 91)
    sql = "UPDATE loads SET first_seen = 1, last_seen = 1"
    with contextlib.closing(sqlite3.connect(lasting.state / "inventory.db")) as own, own:
        own.execute(sql)
    lasting.start("--default-workload", "train").run(loading(PTX)).succeeded()
    lasting.stop()
    fleet.send(lasting.state, "lasting").succeeded()
    assert [(a["count"], a["host_count"]) for a in fleet.alerts("--kind", "unknown")] == [(3, 2)]

    fleet("prune").succeeded()
    (alert,) = fleet.alerts("--kind", "unknown")
    assert (alert["count"], alert["hosts"], alert["process_count"]) == (1, ["lasting"], 1)
    assert [(m["digest"], m["count"]) for m in alert["modules"]] == [(digest_of(PTX), 1)]
    assert [owner["modules"] for owner in fleet.lines("inventory")] == [1]
    assert list(fleet.nodes()) == ["lasting"]


def test_a_slurm_job_that_still_runs_keeps_its_modules(fleet, agent):
    group = "gpu-7_slurmstepd.scope/job_42/step_3/user"
    (agent.start().cgroup / group).mkdir(parents=True)
    job = agent.spawn(holding(GOOD), group=f"{group}/task_0")
    eventually(lambda: agent.events() and agent.inventory(), "the load")
    fleet.send(agent.state, "a").succeeded()
    grow_old(fleet, 91)
    fleet.send(agent.state, "a").succeeded()
    fleet("prune").succeeded()
    (line,) = fleet.lines("inventory", "--digest", digest_of(GOOD), "--since", "1d")
    assert line["slurm"] == agent.inventory()[0]["slurm"] and line["slurm"]["steps"] == ["3"]
    assert line["running"] == [job.pid]
    agent.warden.finish(job).succeeded()
