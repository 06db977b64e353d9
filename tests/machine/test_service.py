"""The Debian package under systemd."""

import contextlib

from node import BOTH_MODULES, BOTH_VERDICTS, verdicts

DROP_IN = "/etc/systemd/system/cuwarden.service.d/test.conf"
TRAIN = "default_workload: train\n"


@contextlib.contextmanager
def drop_in(node, lines):
    node.write(DROP_IN, f"[Service]\n{lines}\n")
    node.run("systemctl daemon-reload")
    try:
        yield
    finally:
        node.run(f"rm {DROP_IN}; systemctl daemon-reload")


def main_pid(node):
    return int(node.run("systemctl show -P MainPID cuwarden"))


def start_waiting_job(node, unit):
    job = f"/opt/job/waiting /opt/job/good /tmp/{unit} /opt/job/foreign"
    node.run(f"systemd-run --unit {unit} {job}")


def test_the_unit_checks_a_service_and_takes_a_reload(node):
    node.configure(TRAIN)
    node.run(f"systemd-run --wait --unit job sh -c '{BOTH_MODULES}'")
    events = node.events(12)
    assert verdicts(events) == BOTH_VERDICTS
    assert {event["cgroup"] for event in events} == {"/system.slice/job.service"}
    node.run("systemctl reload cuwarden")
    node.wait_for(lambda event: event.get("status") == "reloaded", "the reload")


def test_doctor_has_the_units_restrictions(node):
    # As before the first start.
    node.run("systemctl stop cuwarden; mv /var/lib/cuwarden /var/lib/aside")
    checked = node.run("cuwarden doctor")
    node.run("mv -T /var/lib/aside /var/lib/cuwarden; systemctl start cuwarden")
    assert "as cuwarden.service runs" in checked and "warning" not in checked
    with drop_in(node, "RestrictSUIDSGID = yes\nReadOnlyPaths=\\\n /srv"):
        refused = node.attempt("cuwarden doctor")
    failed = [line.split()[1] for line in refused.out.splitlines() if line.startswith("FAILED")]
    assert refused.status == 1 and {"kernel", "containers"} <= set(failed), refused
    assert "take RestrictSUIDSGID out of the unit" in refused.out


def test_an_agent_that_lacks_a_system_call_is_never_ready(node):
    agent = "cuwarden agent --state /tmp/state --listen off"
    for setting, words in [
        ("RestrictSUIDSGID=yes", "openat2 fails"),
        ("SystemCallFilter=~pidfd_open", "pidfd_open fails"),
        ("SystemCallFilter=~process_vm_readv", "process_vm_readv fails"),
        ("SystemCallFilter=~statx", "statx fails"),
    ]:
        limits = f"-p SystemCallErrorNumber=EPERM -p RuntimeMaxSec=120 -p {setting}"
        refused = node.attempt(f"systemd-run --pipe --collect {limits} {agent}")
        assert refused.status == 2 and words in refused.err and "ready" not in refused.err


def test_nvidias_service_is_spared_and_a_users_unit_of_that_name_is_not(node):
    node.configure(TRAIN + "enforce: true\nkill_undeclared: true\n")
    node.write("/tmp/plain.ptx", ".version 8.0\n.target sm_90\n.visible .entry k() { ret; }\n")
    job = "/opt/job/waiting /tmp/plain.ptx /tmp/dcgm /tmp/plain.ptx"
    node.run(f"systemd-run --unit nvidia-dcgm {job}")
    [event] = node.events(1)
    node.run("touch /tmp/dcgm")
    assert len(node.events(2)) == 2
    assert (event["severity"], event["action"], event["node_software"]) == ("low", "allowed", True)
    node.run("rm /tmp/dcgm; systemctl start user@1000")
    node.run(f"systemd-run -M alice@ --user --unit nvidia-dcgm {job}")
    forged = node.events(3)[2]
    assert (forged["verdict"], forged["action"]) == ("unknown", "killed")


def test_an_upgrade_of_the_package_misses_no_load_and_leaves_no_job_uncovered(node):
    node.configure(TRAIN)
    start_waiting_job(node, "lasting")
    loop = "while [ ! -e /tmp/upgraded ]; do /opt/job/waiting /opt/job/good & echo $$! >>/tmp/pids"
    node.run(f"systemd-run --unit busy sh -c '{loop}; wait; sleep 0.1; done'")
    node.events(3)
    old = main_pid(node)
    installed = node.attempt("dpkg -i /mnt/cuwarden_*.deb").succeeded()
    assert installed.err == "" and main_pid(node) not in (old, 0)
    node.run(f"while kill -0 {old}; do sleep 0.5; done; touch /tmp/upgraded /tmp/lasting")
    node.run("while systemctl -q is-active busy lasting; do sleep 0.5; done")
    pids = {int(pid) for pid in node.run("cat /tmp/pids").split()}
    node.wait_for(lambda event: event.get("verdict") == "unknown", "the lasting job's load")
    node.wait_for(lambda event: event.get("process", {}).get("pid") == max(pids), "the last load")
    events = node.events(len(pids))
    assert {event["type"] for event in events} == {"load"}
    assert pids <= {event["process"]["pid"] for event in events}
    assert len({event["run_id"] for event in events}) == 2
    assert node.run("systemctl show -P NRestarts cuwarden") == "0\n"


def test_a_new_agent_that_cannot_start_leaves_the_old_one_on_duty(node):
    node.configure(TRAIN)
    old = main_pid(node)
    node.write("/etc/cuwarden/agent.yaml", "enforse: true\n")
    refused = node.attempt("/usr/libexec/cuwarden/hand-over")
    assert refused.status == 1 and "the old one goes on" in refused.err
    node.run(BOTH_MODULES)
    assert main_pid(node) == old and verdicts(node.events(12)) == BOTH_VERDICTS


def test_a_crash_gives_one_alert_with_the_jobs(node):
    node.configure(TRAIN)
    for unit in ("first", "second"):
        start_waiting_job(node, unit)
    node.events(2)
    node.run(f"kill -KILL {main_pid(node)}")
    gaps = node.wait_for(lambda event: "outage" in event, "the outage", 2)
    node.run("systemctl stop first second")
    [number] = {gap["alert"] for gap in gaps}
    explained = node.run(f"cuwarden explain {number}")
    for words in ("first.service", "second.service", *gaps[0]["outage"].values()):
        assert words in explained
