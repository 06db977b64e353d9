"""With `state_group`, another user can read the agent's state folder, and can change nothing."""

import contextlib
import grp
import shutil
import sqlite3
import subprocess

import pytest
from agents import Agent, status_of
from harness import FOREIGN, GOOD, PROGRAM, digest_of, loading
from runtimes import eventually

TRAIN = ("--default-workload", "train")
GROUP = 60917
SHARED = {"state_group": GROUP}
# As under the unit and the chart: no CAP_CHOWN, CAP_FOWNER or CAP_DAC_OVERRIDE.
CAPABILITIES = "-all,+sys_admin,+sys_ptrace,+dac_read_search,+kill,+setuid,+setgid"
CONFINED = ["setpriv", "--inh-caps=-all", f"--bounding-set={CAPABILITIES}"]
OTHER = FOREIGN.with_name("model.fatbin")


@pytest.fixture
def agent(agent, temporary):
    """Its state folder is where other users can reach it."""
    agent.state = temporary / "state"
    return agent


def start(agent, config=None, *flags):
    return agent.start(*TRAIN, *flags, config=config, prefix=CONFINED)


def evidence_of(file):
    return "evidence/" + digest_of(file).removeprefix("sha256:")


def flag(agent, file):
    agent.run(loading(file)).succeeded()
    eventually((agent.state / evidence_of(file)).exists, "the evidence")
    eventually((agent.state / "inventory.db").exists, "the inventory")


def allowed(agent, right, group=GROUP):
    """What the kernel lets a member read (-r) or write (-w), even one who can guess the names."""
    # Reading a socket gives nothing, and connecting to it takes the right to write.
    paths = [path for path in agent.state.rglob("*") if right == "-w" or not path.is_socket()]
    names = [".", *(str(path.relative_to(agent.state)) for path in paths)]
    script = f'for name; do if [ {right} "$0/$name" ]; then echo "$name"; fi; done'
    member = {"user": GROUP, "group": group, "extra_groups": [], "text": True, "cwd": "/"}
    return set(subprocess.check_output(["sh", "-c", script, agent.state, *names], **member).split())


def needed(agent, *flagged):
    baseline = digest_of(agent.baselines / "train.baseline").removeprefix("sha256:")
    [duty], [status] = agent.state.glob("on-duty*"), agent.state.glob("status*")
    fixed = {".", "state-group", "alerts.db", "inventory.db", "evidence", "baselines", "node.key"}
    return {*fixed, duty.name, status.name, f"baselines/{baseline}", *map(evidence_of, flagged)}


def test_the_group_reads_old_and_new_files_until_the_key_is_taken_away(agent):
    flag(start(agent), FOREIGN)
    agent.stop()
    assert allowed(agent, "-r") == set()

    flag(start(agent, SHARED), OTHER)
    assert str(GROUP) in status_of(agent.process.pid)["Groups"].split()
    assert {status_of(pid)["Groups"] for pid in agent.workers()} == {""}
    agent.stop()
    assert allowed(agent, "-r") == needed(agent, FOREIGN, OTHER)
    assert allowed(agent, "-w") == allowed(agent, "-r", group=GROUP + 1) == set()

    start(agent).stop()
    assert allowed(agent, "-r") == set()
    for path in (agent.state, *agent.state.rglob("*")):
        assert path.is_socket() or path.stat().st_mode & 0o077 == 0, path
    assert agent.state.stat().st_gid == 0 and agent.notices("agent", "state_group_failed") == []


def test_the_sender_works_as_a_member_and_only_as_one(agent, fleet, temporary):
    for name in ("cuwarden", "cuwarden-fleet"):
        shutil.copy(PROGRAM.with_name(name), temporary)
    send = [temporary / "cuwarden", "fleet", "send", "--state", agent.state, "--node", "gpu-7"]
    user = {"user": GROUP, "extra_groups": [], "cwd": "/", "env": fleet.env("node") | {"HOME": "/"}}
    start(agent, SHARED)
    fleet.senders.append(sender := agent.warden.start(send, group=GROUP, **user))
    flag(agent, FOREIGN)
    eventually(lambda: fleet.lines("inventory", "--digest", digest_of(FOREIGN)), "the inventory")
    agent.stop()
    flag(start(agent, SHARED), OTHER)
    stored = "SELECT 'sha256:' || encode(digest, 'hex') FROM cuwarden.evidence"
    sent = {digest_of(file) for file in (FOREIGN, OTHER, agent.baselines / "train.baseline")}
    eventually(lambda: set(fleet.sql(stored).split()) == sent, "the evidence")
    eventually(lambda: fleet("nodes").summary.endswith(": 1 ok"), "the node's status")
    assert sum(alert["count"] for alert in fleet.alerts()) == 2
    assert int(status_of(sender.pid)["CapPrm"], 16) == 0
    sender.terminate()
    assert "denied" not in agent.warden.finish(fleet.senders.pop()).succeeded().err
    agent.warden.plain([*send, "--once"], group=GROUP + 1, **user).refused(2, "Permission denied")


def test_a_group_by_its_name_takes_the_place_of_another(agent):
    flag(start(agent, SHARED), FOREIGN)
    agent.stop()
    start(agent, {"state_group": "daemon"}).stop()
    assert allowed(agent, "-r") == set()
    assert allowed(agent, "-r", grp.getgrnam("daemon").gr_gid) == needed(agent, FOREIGN)


def test_a_handover_shares_what_the_old_agent_wrote_last(agent):
    old, new = start(agent), Agent(agent.warden, agent.cgroup)
    new.state, new.log = old.state, old.log.with_name("new.log")
    with contextlib.closing(new):
        # So the old one, which is not in the group, stores the module after the new one's start.
        with old.workers_paused():
            old.run(loading(FOREIGN)).succeeded()
            start(new, SHARED, "--take-over")
            assert not (old.state / evidence_of(FOREIGN)).exists()
        eventually(lambda: allowed(old, "-r") == needed(old, FOREIGN), "the last files")


def test_roots_other_commands_keep_to_the_group(agent):
    flag(start(agent, SHARED), FOREIGN)
    agent.stop()
    agent.warden.trust(GOOD).run(loading(OTHER), "--state", agent.state)
    assert allowed(agent, "-r") >= needed(agent, FOREIGN, OTHER)
    with contextlib.closing(sqlite3.connect(agent.state / "alerts.db")) as database:
        database.execute("UPDATE alerts SET note = 'seen'")
        assert "alerts.db-journal" in allowed(agent, "-r")


def test_the_store_that_replaces_a_damaged_one_is_shared(agent):
    flag(start(agent, SHARED), FOREIGN)
    agent.stop()
    (agent.state / "alerts.db").write_bytes(b"damaged" * 1000)
    flag(start(agent, SHARED), OTHER)
    agent.stop()
    assert agent.notices("agent", "alerts_set_aside")
    assert allowed(agent, "-r") == needed(agent, OTHER)


@pytest.mark.parametrize("name", ["no-such-group", "4294967295"])
def test_an_unknown_group_closes_the_folder_and_the_agent_still_watches(agent, name):
    start(agent, SHARED).stop()
    flag(start(agent, {"state_group": name}), FOREIGN)
    notice = agent.wait_for_notice("agent", "state_group_failed")
    assert notice["fault"] and f"no group {name} in /etc/group" in notice["reason"]
    assert allowed(agent, "-r") == set()
    checked = agent.warden.plain(agent.line(config={"state_group": name}, command="doctor"))
    assert checked.status == 1 and f"FAILED  state       there is no group {name}" in checked.out


def test_a_link_in_the_folder_shares_nothing_outside_it(agent):
    start(agent).stop()
    secret = agent.state.parent / "secret"
    secret.touch(0o600)
    (agent.state / "evidence/link").symlink_to(secret)
    notice = start(agent, SHARED).wait_for_notice("agent", "state_group_failed")
    assert "evidence/link: is not a plain file" in notice["reason"]
    assert "evidence/link" not in allowed(agent, "-r") and "alerts.db" in allowed(agent, "-r")
