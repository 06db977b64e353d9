"""Which of a fleet's nodes are silent, blind or behind."""

import contextlib
import os
import signal
import sqlite3

from fleet_helpers import PTX, grow_old, open_report, runs
from harness import (
    FOREIGN,
    GOOD,
    digest_of,
    loading,
    python,
)
from runtimes import IMAGE, Podman, briefly, eventually


def test_nodes_that_are_silent_blind_or_behind(fleet, nodes):
    nobody = fleet("nodes")
    assert nobody.status == 1 and "no agent reports" in nobody.summary
    assert "no node reports" in fleet("alerts").err

    names = "well", "behind", "stopped", "killed", "silent"
    agents = {name: nodes(name) for name in names}
    for name, node in agents.items():
        node.allow("train", GOOD, flags=["--serial", 1 if name == "behind" else 2])
        fleet.send(node.start().state, name).succeeded()
    agents["stopped"].stop()
    agents["killed"].close()
    for record in agents["killed"].state.glob("on-duty*"):
        os.utime(record, (record.stat().st_mtime - 60,) * 2)
    never = nodes("never")
    assert never.warden.plain(never.line("--driver", "absent")).status == 2
    fleet.send(never.state, "never").succeeded()
    for name in "stopped", "killed":
        fleet.send(agents[name].state, name).succeeded()
    runs(fleet, "login", FOREIGN)
    fleet.sql(
        "UPDATE cuwarden.nodes SET last_seen = now() - interval '4 min' "
        "WHERE name IN ('silent', 'login')"
    )

    found = fleet.nodes()
    assert {name: node["condition"] for name, node in found.items()} == {
        **{"silent": "silent", "stopped": "blind", "killed": "blind", "never": "blind"},
        **{"behind": "behind", "well": "ok", "login": "runs_only"},
    }
    assert found["behind"]["problems"] == ["it has serial 1 of the baseline train, not 2"]
    assert fleet.nodes("--silent-after", "5m")["silent"]["condition"] == "ok"
    fleet("nodes", "--silent-after", "5").refused(2, "--silent-after")
    assert "well" not in fleet("nodes").out
    page = open_report(fleet)
    assert "1 of 6 nodes is well" in page.texts and "may be missing for 4 nodes" in page.text

    fleet("retire", "never", "absent").refused(2, 'no node "absent"')
    fleet("retire", "never", *names[1:]).succeeded()
    assert fleet("nodes").status == 0
    fleet.send(agents["behind"].state, "behind").succeeded()
    assert fleet("nodes").status == 1


def test_a_gap_makes_a_node_blind_and_its_job_unchecked(fleet, nodes):
    node = nodes("a")
    early = node.spawn(python("load(read(sys.argv[1])); print(flush=True); input()", GOOD))
    early.stdout.readline()
    node.start()
    with Podman(node.cgroup, node.warden.driver) as podman:
        podman.run(briefly(loading(PTX)))
    eventually(lambda: len(node.alerts()) == 2 and node.inventory(), "the alerts")
    sender = fleet.start_sender(node.state, "a")
    eventually(lambda: len(fleet.alerts()) == 2 and fleet.lines("inventory"), "the fleet")
    (gap,) = fleet.alerts("--kind", "uncovered")
    problem = f"code went unchecked, see alert {gap['id']}"
    eventually(lambda: fleet.nodes()["a"]["problems"] == [problem], "the heartbeat")
    assert "1 of 1 node, silent or blind" in fleet("inventory", "--digest", digest_of(GOOD)).err
    grow_old(fleet, 2)
    assert problem in fleet.nodes("--silent-after", "3d")["a"]["problems"]
    grow_old(fleet, -2)
    page = open_report(fleet)
    assert "0% of GPU jobs were checked in the last 7 days" in page.texts
    assert "0 were checked, 1 had no baseline, and 1 had loads that were missed" in page.text
    assert f"image {IMAGE}" in page.texts
    fleet("alerts", "ack", gap["id"]).succeeded()
    assert fleet("nodes").status == 0
    sender.send_signal(signal.SIGTERM)
    assert sender.wait(60) == 0


def test_retiring_a_name_spares_the_node_that_has_taken_it_over(fleet, nodes):
    old, new = nodes("old").start(), nodes("new").start()
    old.stop()
    for node in old, new:
        fleet.send(node.state, "gpu-3").succeeded()
    assert "another state folder has this name" in fleet("nodes").out
    fleet("retire", "gpu-3").succeeded()
    assert [node["condition"] for node in fleet.lines("nodes", "--all")] == ["ok", "retired"]


def test_a_node_that_cannot_store_its_findings_is_blind(fleet, nodes):
    node = nodes("a").start("--default-workload", "train")
    fleet.start_sender(node.state, "a")
    eventually(lambda: fleet("nodes").status == 0, "the node")
    for name in "alerts.db", "inventory.db":
        with contextlib.closing(sqlite3.connect(node.state / name)) as database:
            # Unlike the agent, the sender can still read it.
            database.execute("BEGIN IMMEDIATE")
            node.run(loading(FOREIGN)).succeeded()
            eventually(lambda: "cannot write to the state folder" in fleet("nodes").out, name)
            assert "silent or blind" in fleet("alerts").err
        eventually(lambda: fleet("nodes").status == 0, "its recovery")
    eventually(lambda: [alert["count"] for alert in fleet.alerts()] == [2], "both findings")


def test_a_full_disk_makes_a_node_blind_until_its_findings_arrive(fleet, agent, small_disk):
    agent.state = small_disk / "state"
    fleet.start_sender(agent.start("--default-workload", "train").state, "a")
    eventually(lambda: fleet("nodes").status == 0, "the node")
    (agent.state / "reserve").unlink()
    with contextlib.suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(4 << 20))
    agent.run(loading(FOREIGN)).succeeded()
    eventually(lambda: "cannot write to the state folder" in fleet("nodes").out, "the fault")
    (small_disk / "filler").unlink()
    eventually(lambda: fleet.alerts() and fleet("nodes").status == 0, "the finding")
