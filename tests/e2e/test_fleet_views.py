"""What the fleet's commands show, and what they decide."""

import os
import re
import shutil

from fleet_helpers import MODEL, PTX, TAMPERED, grow_old, open_report, runs
from formats import fatbin_entries, flip_bit, make_fatbin
from harness import (
    CLIENT,
    FIXTURES,
    FOREIGN,
    GOOD,
    digest_of,
    json_lines,
    loading,
    python,
)
from runtimes import IMAGE, Podman, briefly, eventually
from test_report import HOSTILE, SHOWN


def test_an_alert_reads_as_on_its_node(fleet):
    node = runs(fleet, "a", FOREIGN, PTX, PTX)
    ours = {alert["fingerprint"]: alert for alert in fleet.alerts()}
    for own in node.alerts():
        alert = ours.pop(own["fingerprint"])
        processes = [{**process, "host": "a"} for process in own["processes"]]
        differences = {"id": alert["id"], "processes": processes, "hosts": ["a"]}
        assert alert.items() >= {**own, **differences}.items()
    assert not ours
    assert len(fleet.alerts("--severity", "critical")) == 1
    assert len(fleet.alerts("--digest", digest_of(PTX)[7:12])) == 1
    assert fleet.alerts("--workload", "other") == []
    assert len(fleet.alerts("--node", "a")) == 2
    url = fleet.url("reader")
    assert fleet("--database", url, "alerts", login="nobody").out == fleet("alerts").out
    absent = fleet("inventory", "--digest", digest_of(PTX)).succeeded()
    assert "`run` keeps no inventory, but has reported the module in 1 alert" in absent.err
    fleet.send(node.folder, "a").refused(2, "has no alerts.db")
    fleet("alerts", "--node", "absent").refused(2, "no node")
    fleet("explain", 99).refused(2, "has no alert 99")


def test_a_state_folder_of_format_1_is_sent_whole(fleet):
    state = shutil.copytree(FIXTURES / "format-1/state", fleet.warden.folder / "old")
    own = json_lines(fleet.warden("alerts", "--all", "--json", "--state", state).out)
    fleet.send(state, "old").succeeded()
    sent = fleet.alerts("--all")
    for field in "count", "kind", "acknowledged":
        assert sorted(str(a.get(field)) for a in sent) == sorted(str(a.get(field)) for a in own)


def test_acknowledging_lasts_until_the_next_finding(fleet):
    node = runs(fleet, "a", FOREIGN)
    fleet("alerts", "ack", 1, 2).refused(2, "has no alert 2")
    assert fleet("alerts").status == 1
    fleet("alerts", "ack", "fleet:1", "--by", "kim", "--note", "a drill").succeeded()
    fleet.send(node.state, "a").succeeded()
    assert fleet("alerts").status == 0
    assert fleet.alerts("--all")[0]["acknowledged"]["note"] == "a drill"
    assert "acknowledged by kim (login oncall)" in fleet("explain", 1).out
    node = runs(fleet, "b", FOREIGN)
    assert [alert["count"] for alert in fleet.alerts()] == [2]

    # A node has no say in what is open for others.
    node.run(loading(FOREIGN)).succeeded()
    node("alerts", "ack", 1).succeeded()
    fleet.send(node.state, "b").succeeded()
    assert [alert["count"] for alert in fleet.alerts()] == [3]


def test_a_laptop_explains_and_decides_without_the_node(fleet):
    tampered = fleet.warden.write("tampered", TAMPERED.read_bytes())
    node = runs(fleet, "a", tampered, trusted=MODEL)
    own = node.explain(1)[1]
    shutil.rmtree(node.state), shutil.rmtree(node.folder), tampered.unlink()

    explanation = fleet.lines("explain", 1)[1]
    for field in "cause", "kernels", "images", "toolchains", "module", "baseline":
        assert explanation[field] == own[field]
    assert explanation["nearest"]["changed"] == own["nearest"]["changed"] != []
    assert fleet.lines("explain", own["module"]["digest"])[1]["nearest"] == explanation["nearest"]

    laptop, env = fleet.warden, fleet.env("reader")
    laptop.scan(MODEL).succeeded()
    assert laptop.verify(TAMPERED).verdicts == ["modified"]
    (step,) = [step["command"] for step in explanation["next"] if "approve" in step["command"]]
    assert " BASELINE fleet:1:" in step
    laptop(*step.replace("BASELINE", "train.baseline").split()[1:], env=env).succeeded()
    assert laptop.verify(TAMPERED).verdicts == ["known"]


def test_revoking_a_tampered_module_spares_its_original(fleet):
    entries = fatbin_entries(TAMPERED.read_bytes())[0], fatbin_entries(MODEL.read_bytes())[1]
    tampered = fleet.warden.write("tampered", make_fatbin(entries))
    runs(fleet, "a", tampered, trusted=MODEL)
    laptop = fleet.warden
    laptop.scan(MODEL).succeeded()
    revoke = ["baseline", "revoke", "train.baseline", "fleet:1", "--reason", "an incident"]
    of_node = [word.replace("fleet:", "alert:") for word in revoke]
    laptop(*of_node, "--database", fleet.url("reader")).refused(2, "write fleet:N")
    laptop(*revoke, "--database", fleet.url("reader"), env=fleet.env("nobody")).succeeded()
    assert laptop.verify(MODEL).verdicts + laptop.verify(tampered).verdicts == ["known", "revoked"]


def test_evidence_is_stored_once_checked_and_within_its_quota(fleet):
    def stored():
        return fleet.sql("SELECT 'sha256:' || encode(digest, 'hex') FROM cuwarden.evidence").split()

    node = runs(fleet, "a", FOREIGN, flags=["--no-evidence"])
    assert stored() == []
    assert "the fleet does not have its bytes" in fleet("explain", 1).succeeded().out

    fleet.init("--evidence-quota", 1000)
    assert "no room for 2 files" in fleet.send(node.state, "a").succeeded().err
    assert stored() == []

    fleet.init("--evidence-quota", "1M")
    (node.state / "evidence" / digest_of(FOREIGN)[7:]).write_bytes(b"torn")
    assert "damaged" in fleet.send(node.state, "a").succeeded().err
    assert digest_of(FOREIGN) not in stored()
    for name in "b", "c":
        runs(fleet, name, FOREIGN)
    assert stored().count(digest_of(FOREIGN)) == 1
    assert fleet.sql("SELECT evidence_bytes FROM cuwarden.nodes WHERE name = 'c'") == "0"

    fleet.sql("""ALTER TABLE cuwarden.evidence DROP CONSTRAINT evidence_has_its_digest;
        UPDATE cuwarden.evidence SET bytes = 'rotten'""")
    assert "copy of it is damaged" in fleet("explain", 1).succeeded().out


def test_command_lines_are_opt_in(fleet):
    node = fleet.warden.trust(GOOD)
    for secret, flags in ("hunter2", []), ("hunter3", ["--command-lines"]):
        shutil.rmtree(node.state, ignore_errors=True)
        node.run(python("load(read(sys.argv[1]))", FOREIGN, f"--token={secret}")).succeeded()
        fleet.send(node.state, "a", *flags).succeeded()
    stored = fleet.sql("SELECT facts FROM cuwarden.alert_processes")
    assert "hunter3" in stored and "hunter2" not in stored
    assert "hunter3" not in fleet("alerts", "--json").out + fleet("report").out


def test_rarity_counts_nodes_and_container_images_and_new_code_comes_first(fleet, nodes):
    a, b, c = (nodes(name).start("--default-workload", "train") for name in "abc")
    a.run(loading(PTX)).succeeded()
    with Podman(b.cgroup, b.warden.driver) as podman:
        podman.run(briefly(loading(PTX)))
    eventually(lambda: a.inventory() and b.inventory(), "the inventories")
    for node in a, b, c:
        fleet.send(node.state, node.name).succeeded()
    grow_old(fleet, 20)
    rarity = fleet.lines("explain", digest_of(PTX))[1]["rarity"]
    assert rarity.items() >= {"host_count": 2, "fleet_size": 3, "container_image_count": 1}.items()
    assert not rarity["is_new"]
    assert [owner["hosts"] for owner in fleet.lines("inventory", "--owner", IMAGE)] == [["b"]]

    # The old module's alerts are the latest.
    c.run([CLIENT, MODEL])
    eventually(c.alerts, "the alert")
    a.run(loading(PTX)).succeeded()
    eventually(lambda: a.alerts()[0]["count"] == 2, "the finding")
    for node in a, c:
        fleet.send(node.state, node.name).succeeded()
    alerts = fleet.alerts()
    assert [(alert["hosts"], alert["has_new_code"]) for alert in alerts] == [
        (["c"], True),
        (["a"], False),
        (["b"], False),
    ]
    page = open_report(fleet)
    assert page.values_of("id")[0] == f"alert-{alerts[0]['id']}"
    assert "on 2 of 3 nodes, in 1 container image, since" in page.text


def test_the_inventory_has_each_owner_once(fleet, nodes):
    for name, files in ("a", [GOOD, PTX]), ("b", [GOOD, FOREIGN]):
        node = nodes(name).start("--default-workload", "train")
        node.run(loading(*files)).succeeded()
        node.stop()
        fleet.send(node.state, name).succeeded()
    (owner,) = fleet.lines("inventory")
    assert (owner["hosts"], owner["modules"], owner["listed"]) == (["a", "b"], 3, 1)
    (own,) = node.inventory("--digest", digest_of(FOREIGN))
    assert fleet.lines("inventory", "--digest", digest_of(FOREIGN)[7:12]) == [
        {**own, "host_count": 1, "hosts": ["b"]}
    ]
    absent = fleet("inventory", "--digest", digest_of(MODEL)).succeeded()
    assert "0 owners" in absent.summary and "2 of 2 nodes, silent or blind" in absent.err
    grow_old(fleet, 3)
    assert fleet.lines("inventory", "--since", "2d") == []
    assert len(fleet.lines("inventory", "--since", "4d")) == 1


def test_one_incident_is_one_alert_in_whatever_order_it_loads(fleet, proof_of_work):
    for name, files in ("a", [FOREIGN, proof_of_work]), ("b", [proof_of_work, FOREIGN]):
        node = runs(fleet, name)
        node.run(loading(*files)).succeeded()
        fleet.send(node.state, name).succeeded()
    assert [(a["count"], a["module_count"], a["hosts"]) for a in fleet.alerts()] == [
        (4, 2, ["a", "b"])
    ]


def test_hostile_text_stays_text(fleet, nodes):
    sql = '\'); DROP SCHEMA cuwarden CASCADE; -- $$ {a,"b"} \\u0000 %s $1'
    text = os.fsdecode(HOSTILE) + sql
    kernel = b"\x1b\n<'\xff"
    cubin = (FIXTURES / "sm_90.cubin").read_bytes()
    node = nodes("a")
    trusted = node.warden.write(f"{text}/old", cubin.replace(b"scale", kernel))
    changed = node.warden.write(
        f"{text}/new", flip_bit(cubin, ".text.scale").replace(b"scale", kernel)
    )
    node.allow("train", trusted, flags=["--release", text, "--serial", 1])
    node.start("--default-workload", "train")
    job = python(
        "load(os.fsencode(sys.argv[1]), 'cuModuleLoad'); print(flush=True); input()", changed
    )
    process = node.spawn(job, group="<b>'; --\x1b[2J.service")
    node.wait_for(1)
    node.warden.finish(process, "\n").succeeded()
    with Podman(node.cgroup, node.warden.driver) as podman:
        podman.run(briefly(loading(PTX)), workload=sql + "<img src=x>\x1b[2J")
    node.stop()
    fleet.send(node.state, text, "--command-lines").succeeded()
    (alert,) = fleet.alerts("--kind", "modified")
    fleet("alerts", "ack", alert["id"], "--by", text, "--note", text).succeeded()

    stored = HOSTILE.decode(errors="replace") + sql
    assert alert["hosts"] == [stored] and alert["path"].endswith(stored + "/new")
    assert list(fleet.nodes()) == [stored]
    assert fleet.lines("explain", alert["id"])[1]["nearest"]["changed"] == [
        kernel.decode(errors="replace")
    ]
    commands = [["alerts", "--all"], ["explain", alert["id"]], ["nodes"], ["inventory"]]
    for command in [*commands, ["inventory", "--digest", digest_of(changed)]]:
        output = fleet(*command).out
        assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]|^forged", output, re.MULTILINE)
        assert "\\x1b[2J" in output
        assert "\x1b" not in fleet(*command, "--json").out
    assert fleet.lines("inventory", "--owner", sql) == []
    page = open_report(fleet)
    assert SHOWN + sql in page.texts and f"acknowledged by {SHOWN}" in page.text
    assert "\\x1b\\x0a<'\ufffd" in page.values_of("title")

    (labelled,) = fleet.alerts("--kind", "undeclared")
    label = sql + "<img src=x>"
    assert label + "\x1b[2J" in labelled["reason"] + labelled.get("workload", "")
    assert label + "\\x1b[2J" in fleet("explain", labelled["id"]).out
    assert label + "\\x1b[2J" in page.text
