"""The agent as a daemon: its workers, its outputs and its unit."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from agents import is_running, status_of
from harness import FOREIGN, GOOD, PROGRAM, ROOT, digest_of, json_lines, loading, need, python
from runtimes import eventually

TRAIN = ("--default-workload", "train")
UNIT = ROOT / "packaging/cuwarden.service"


def test_workers_have_no_privileges_and_are_replaced(agent):
    workers = agent.start(*TRAIN).workers()
    assert workers
    for pid in workers:
        status = status_of(pid)
        assert set(status["Uid"].split()) == {"65534"} and int(status["CapPrm"], 16) == 0
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
        assert re.search(r"Max data size +2684354560 ", Path(f"/proc/{pid}/limits").read_text())
        assert os.listdir(f"/proc/{pid}/fd") == ["0"]
        os.kill(pid, signal.SIGKILL)
    assert agent.verdict_on(FOREIGN) == "unknown"


def test_a_worker_that_dies_at_work_costs_no_verdict(agent):
    with agent.start(*TRAIN).workers_paused() as workers:
        agent.run(loading(FOREIGN)).succeeded()
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
    assert agent.stop().verdicts == ["unknown"]
    assert not any(map(is_running, workers))


def test_findings_become_alerts_with_evidence(agent):
    agent.start(*TRAIN)
    for _ in range(3):
        agent.run(loading(FOREIGN)).succeeded()
    agent.stop()
    (alert,) = json_lines(agent.warden("alerts", "--state", agent.state, "--json").out)
    assert alert["count"] == 3
    explained = agent.warden("explain", digest_of(FOREIGN), "--state", agent.state)
    assert "mining" in explained.out and "python" in explained.out


def test_an_approved_generator_gives_generated(agent):
    library = agent.warden.folder / "libengine.so"
    source = "int generate(int (*load)(void*, void*), void* m) { return load(&m, m) + 1; }"
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(build, input=source.encode(), check=True)
    baseline = agent.allow("train", FOREIGN)
    agent.warden(
        "baseline", "approve", baseline, library, "--generator", "--by", "test", "--reason", "JIT"
    ).succeeded()
    code = """
        generate = symbol("generate", ctypes.CDLL(sys.argv[1]))
        call(generate, symbol("cuModuleLoadData"), read(sys.argv[2]))
        load(read(sys.argv[2]))
    """
    agent.start(*TRAIN).run(python(code, library, GOOD)).succeeded()
    seen = agent.stop()
    assert seen.verdicts == ["generated", "unknown"]
    assert (seen.loads[0]["caller"], seen.loads[0]["generator"]) == (
        str(library),
        digest_of(library),
    )


def test_events_survive_log_rotation(agent):
    assert agent.start(*TRAIN).verdict_on(GOOD) == "known"
    rotated = agent.events_file.rename(agent.events_file.with_suffix(".1"))
    assert agent.verdict_on(FOREIGN) == "unknown"
    assert agent.all_events()[0]["seq"] == json_lines(rotated.read_text())[-1]["seq"] + 1
    os.truncate(agent.events_file, 0)
    assert agent.verdict_on(GOOD) == "known"


def test_events_that_met_a_full_disk_are_counted(agent, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "none", disk], check=True)
    try:
        agent.events_file = disk / "events.jsonl"
        (disk / "filler").write_bytes(bytes(56 << 10))
        agent.start(*TRAIN).run(loading(*[GOOD] * 100)).succeeded()
        eventually(lambda: "No space left" in agent.said, "a complaint")
        (disk / "filler").unlink()
        agent.process.terminate()
        assert agent.process.wait() == 0
        lines = agent.events_file.read_text().splitlines()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    whole = json_lines("\n".join(filter(is_json, lines)))
    assert len(lines) - len(whole) <= 1
    assert sum(e.get("count", 1) for e in whole if e["type"] in ("load", "lost")) == 100


def is_json(line):
    try:
        return bool(json_lines(line))
    except ValueError:
        return False


def test_metrics_and_health(agent):
    agent.start(*TRAIN)
    unknown = 'cuwarden_modules_total{workload="train",verdict="unknown"}'
    assert agent.get("/healthz") == agent.get("/readyz") == "ok\n"
    assert agent.metrics()[unknown] == 0
    agent.verdict_on(FOREIGN)
    metrics = agent.metrics()
    assert metrics[unknown] == metrics['cuwarden_mining_findings_total{workload="train"}'] == 1
    assert metrics["cuwarden_ready"] == metrics["cuwarden_drivers"] == 1


def test_a_port_that_is_taken_or_misspelt_is_refused(agent):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address, words in [
            (f"127.0.0.1:{taken.getsockname()[1]}", "in use"),
            ("9417", "such as"),
        ]:
            result = agent.warden.plain(agent.line("--listen", address))
            assert result.status == 2 and words in result.summary


def test_it_tells_systemd_when_it_is_ready(agent, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{agent.cgroup.name}")
        manager.settimeout(60)
        agent.warden.env.update(NOTIFY_SOCKET=f"@{agent.cgroup.name}", WATCHDOG_USEC="60000000")
        agent.start()
        assert manager.recv(64).startswith(b"STATUS=")
        assert [manager.recv(64), manager.recv(64)] == [b"READY=1", b"WATCHDOG=1"]


@pytest.mark.parametrize(("name", "exposure"), [(UNIT.name, 45), ("cuwarden-fleet.service", 15)])
def test_the_unit_is_valid_and_hardened(tmp_path, name, exposure):
    analyze = need(shutil.which("systemd-analyze"), "systemd-analyze")
    unit, text = tmp_path / name, UNIT.with_name(name).read_text()
    unit.write_text(text.replace("ExecStart=cuwarden", f"ExecStart={PROGRAM}"))
    checked = subprocess.run([analyze, "verify", "--man=no", unit], capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    limit = f"--threshold={exposure}"
    subprocess.run([analyze, "security", "--offline=true", limit, unit], check=True)


def test_it_works_with_the_units_capabilities_and_system_calls(agent, tmp_path):
    settings = [line.split("=", 1) for line in UNIT.read_text().splitlines() if "=" in line]
    capabilities = dict(settings)["CapabilityBoundingSet"].lower().replace("cap_", "+").split()
    allowed = system_calls(dict(settings)["SystemCallFilter"].split())
    prefix = ["unshare", "-m", "setpriv", "--no-new-privs", "--inh-caps=-all"]
    prefix += ["--bounding-set=-all," + ",".join(capabilities)]
    prefix += [sys.executable, "-c", UNDER_FILTER, " ".join(allowed)]
    agent.start(*TRAIN, "--enforce", prefix=prefix, names_driver=False)
    code = """
        import time
        cuda()
        time.sleep(0.25)
        for name in sys.argv[1:]:
            load(name.encode(), "cuModuleLoad")
        os.setuid(65534)
        load(b"nonsense")
        time.sleep(60)
    """
    assert agent.run(python(code, GOOD)).status == -signal.SIGKILL
    seen = agent.stop()
    assert seen.verdicts == ["known", "unreadable"] and seen.gaps == []


def system_calls(names):
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        listed = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True)
        members = [line.strip() for line in listed.splitlines()[1:]]
        calls |= system_calls([name for name in members if name and not name.startswith("#")])
    return calls


# As systemd would, but any other call kills, so that the test notices.
UNDER_FILTER = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x80000000))
for name in sys.argv[1].split():
    number = seccomp.seccomp_syscall_resolve_name(name.encode())
    seccomp.seccomp_rule_add(rules, 0x7FFF0000, number, 0)
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""
