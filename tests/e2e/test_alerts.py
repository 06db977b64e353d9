"""Grouping, listing, evidence, limits, and what a crash or a full disk leaves."""

import contextlib
import hashlib
import json
import os
import signal
import sqlite3

import pytest
from harness import (
    CLIENT,
    FOREIGN,
    GOOD,
    NOBODY,
    NOT_INITIALIZED,
    PROGRAM,
    ROOT,
    digest_of,
    json_lines,
    loading,
    need_root,
    python,
)

DEMO = ROOT / "demo/modules"
NEW = DEMO / "scanner-style.ptx"
WHY = ["--by", "platform-team", "--reason", "reviewed"]
# For workloads: a module that has never been seen.
FRESH = f"""
    def fresh(name, padding=0):
        return read("{NEW}").replace(b"scan_memory", name.encode()) + b"//" + b"-" * padding
"""


@pytest.fixture
def warden(real):
    return real.trust(GOOD)


def loading_fresh(names, padding=0):
    return python(FRESH + f"    for name in sys.argv[1:]: load(fresh(name, {padding}))", *names)


@contextlib.contextmanager
def database(warden):
    with contextlib.closing(sqlite3.connect(warden.state / "alerts.db")) as connection, connection:
        yield connection


def evidence(warden):
    return sorted((warden.state / "evidence").iterdir())


def test_64_ranks_that_load_one_module_are_one_alert(warden):
    result = warden.run(["sh", "-c", f"for i in $(seq 64); do {CLIENT} {NEW} & done; wait"])
    (alert,) = warden.alerts()
    assert {event["alert"] for event in result.loads} == {alert["id"]}
    assert (alert["count"], alert["process_count"]) == (len(result.loads), 64)
    assert [module["digest"] for module in alert["modules"]] == [digest_of(NEW)]
    assert [file.read_bytes() for file in evidence(warden)] == [NEW.read_bytes()]


def test_runs_that_start_together_share_a_new_store(warden):
    line = [PROGRAM, "run", "--baseline", warden.baseline, "--", *loading(NEW)]
    for run in [warden.start(line) for _ in range(8)]:
        assert "  alert    1\n" in warden.finish(run).succeeded().err
    assert [(alert["count"], alert["process_count"]) for alert in warden.alerts()] == [(8, 8)]


def test_a_process_that_makes_modules_without_end_is_one_alert(warden):
    endless = python(FRESH + "    for i in range(5000): load(fresh(f'k{i}'))")
    warden.run(endless, "--evidence-quota", "400K").succeeded()
    (alert,) = warden.alerts()
    assert (alert["count"], alert["module_count"], alert["unlisted"]) == (5000, 4096, 904)
    assert 0 < sum(file.stat().st_blocks * 512 for file in evidence(warden)) <= 100 << 10

    # It leaves room for the next alert's evidence.
    warden.run(loading(FOREIGN), "--evidence-quota", "400K").succeeded()
    assert FOREIGN.read_bytes() in [file.read_bytes() for file in evidence(warden)]


def test_a_program_that_starts_again_and_again_cannot_flood_the_list(warden):
    workload = """
    for i in range(50):
        if os.fork() == 0: os._exit(load(fresh(f"k{i}")))
        os.wait()
    """
    warden.run(python(FRESH + workload)).succeeded()
    alerts = warden.alerts()
    assert (len(alerts), sum(alert["count"] for alert in alerts)) == (32, 50)


def test_evidence_is_private_and_names_the_process(warden):
    workload = ["sh", "-c", '"$@"; true', "sh", *loading(NEW), GOOD]
    (event, _) = warden.run(workload, umask=0).succeeded().loads
    for path in [warden.state, *warden.state.rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0, path
    process = warden.explain(1)[1]["process"]
    assert (process["pid"], process["uid"]) == (event["process"]["pid"], os.getuid())
    assert process["command"][-2:] == [str(NEW), str(GOOD)]
    assert [parent["name"] for parent in process["parents"][:2]] == ["sh", "cuwarden"]
    assert "command" not in warden.alerts()[0]["processes"][0]


def test_filters_and_acknowledgements(warden):
    warden.trust(DEMO / "model.fatbin")
    warden.run(loading(NEW, DEMO / "model-tampered.fatbin", FOREIGN), "--enforce")

    def listed(*flags):
        return [alert["id"] for alert in warden.alerts(*flags)]

    assert [(a["id"], a["kind"], a["severity"], a["denied"]) for a in warden.alerts()] == [
        (3, "unknown", "critical", 1),
        (2, "modified", "high", 1),
        (1, "unknown", "medium", 1),
    ]
    assert listed("--severity", "high") == [3, 2]
    assert listed("--kind", "unknown", "--workload", "train", "--since", "1h") == [3, 1]
    assert listed("--digest", digest_of(NEW)[7:15]) == [1]
    assert listed("--workload", "serve") == listed("--since", "2999-01-01") == []
    table = warden("alerts")
    assert table.status == 1 and "3 open alerts" in table.summary
    assert table.out.splitlines()[2].split()[:5] == ["2", "high", "modified", "train", "1"]

    warden("alerts", "ack", 1, 9, "--by", "oncall").refused(2, "no alert 9")
    assert listed() == [3, 2, 1]
    warden("alerts", "--state", warden.state, "ack", 1, 2, 3, "--by", "oncall", "--note", "a drill")
    assert warden("alerts").succeeded().out == ""
    assert {alert["acknowledged"]["note"] for alert in warden.alerts("--all")} == {"a drill"}
    warden("alerts", "ack", "--undo", 2).succeeded()
    warden.run(loading(NEW))
    assert listed() == [2, 1]
    for flag in ("--kind", "--severity", "--since", "--digest"):
        warden("alerts", flag, "known").refused(2, flag)


def test_retention(warden):
    for name in "abc":
        warden.run(loading_fresh([name]))
    with database(warden) as connection:
        connection.execute("UPDATE alerts SET last_seen = last_seen - 3 * 86400000 WHERE id = 1")
    warden("alerts", "ack", 3, "--by", "oncall").succeeded()
    warden.run(loading_fresh(["d"]), "--keep-days", "2", "--max-alerts", "2")
    assert [alert["id"] for alert in warden.alerts("--all")] == [4, 2]
    assert len(evidence(warden)) == 2
    assert "dropped" not in warden("alerts").err
    warden.run(loading_fresh(["e"]), "--max-alerts", "2")
    assert "has dropped 1 open alert" in warden("alerts").err
    assert "dropped 1 alert" in warden("report").out


def test_where_the_store_is(warden):
    warden.run(loading(GOOD)).succeeded()
    assert not warden.state.exists()
    assert "no alert has been stored" in warden("alerts").succeeded().err
    warden("alerts", "--state", "misspelt").refused(2, "misspelt")

    warden.run(loading(NEW), "--state", "named/state").succeeded()
    assert (len(warden.alerts("--state", "named/state")), warden.state.exists()) == (1, False)
    assert "--state named/state" in warden("explain", 1, "--state", "named/state").out
    warden.run(["true"], "--state", GOOD).refused(125, "Not a directory")


def test_a_store_that_cannot_be_used_costs_no_finding_and_no_job(warden):
    warden.state.mkdir()
    (warden.state / "alerts.db").write_text("something else, which is long enough " * 9)
    result = warden.run(loading(NEW, FOREIGN)).succeeded()
    assert (result.verdicts, result.answers) == (["unknown"] * 2, [NOT_INITIALIZED] * 2)
    assert result.err.count("cannot be stored as alerts") == 1
    assert not any("alert" in event for event in result.events)
    warden("alerts").refused(2, "move it away")


@pytest.mark.parametrize("reported", [1, 7, 20, 160])
def test_kill_9_loses_no_alert_that_was_reported(warden, reported):
    workload = """
    for i in range(10**6):
        if os.fork() == 0:
            for j in range(1 + i % 30): load(fresh(f"k{i}_{j}"))
            os._exit(0)
        os.wait()
    """
    line = [PROGRAM, "run", "--baseline", warden.baseline, "--events", "-", "--"]
    with (
        open(os.devnull, "w") as nowhere,
        warden.start([*line, *python(FRESH + workload)], stderr=nowhere, process_group=0) as run,
    ):
        try:
            lines = [run.stdout.readline() for _ in range(reported)]
        finally:
            os.killpg(run.pid, signal.SIGKILL)
        lines += run.stdout.readlines()
    events = [json.loads(line) for line in lines if line.endswith("\n")]
    firsts = {event["alert"]: event["module"]["digest"] for event in reversed(events)}
    stored = {alert["id"]: alert["modules"][0]["digest"] for alert in warden.alerts()}
    assert firsts.items() <= stored.items()
    assert set(firsts.values()) <= {digest_of(file) for file in evidence(warden)}
    with database(warden) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert warden.run(loading(FOREIGN)).loads[0]["alert"] > max(stored)


def test_a_full_disk_loses_no_alert_that_was_reported(warden):
    need_root()
    warden.state.mkdir()
    workload = """
    for i in range(30):
        if os.fork() == 0:
            for j in range(15): load(fresh(f"k{i}_{j}_" + "x" * 300))
            os._exit(0)
        os.wait()
    """
    script = f"""
        mount -t tmpfs -o size=1m small {warden.state}
        run() {{ {PROGRAM} run --baseline {warden.baseline} --events {warden.events} -- "$@"; }}
        run {CLIENT} {FOREIGN} >/dev/null
        cat /dev/zero >{warden.state}/filler
        run "$@" || exit
        {PROGRAM} alerts --json >while-full
        {PROGRAM} explain 1 >/dev/null || exit
        rm {warden.state}/filler
        run {CLIENT} {DEMO}/model.fatbin >/dev/null
    """
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *python(FRESH + workload)]
    result = warden.plain(command).succeeded()
    during = [event for event in result.loads if event["process"]["exe"] != str(CLIENT)]
    assert len(during) == 450
    # The reserve takes the first findings. The rest are reported without an alert.
    assert "alert" in during[0] and "alert" not in during[-1]
    assert "cannot be stored as alerts" in result.err and "disk is full" in result.err
    stored = {alert["id"] for alert in json_lines((warden.folder / "while-full").read_text())}
    assert stored == {1} | {event["alert"] for event in during if "alert" in event}
    assert result.loads[-1]["alert"] == max(stored) + 1


def test_a_file_size_limit_does_not_end_the_run(warden):
    line = warden.run_line(loading_fresh(["large"], padding=1 << 20))
    result = warden.plain(["prlimit", "--fsize=200000", *line]).succeeded()
    assert (result.loads[0]["alert"], evidence(warden)) == (1, [])
    assert "bytes were not kept" in warden.explain(1)[1]["notes"][0]


def test_approving_an_alert_covers_its_modules_and_their_rebuilds(warden):
    warden.run(loading(DEMO / "model.fatbin", NEW)).succeeded()
    before = hashlib.sha256(warden.baseline.read_bytes()).digest()
    assert warden.run(loading(NEW)).verdicts == ["unknown"]
    assert hashlib.sha256(warden.baseline.read_bytes()).digest() == before

    approved = warden("baseline", "approve", warden.baseline, "alert:1", *WHY).succeeded()
    assert digest_of(NEW) in approved.err and "approved 2 modules" in approved.summary
    assert warden.sources()[digest_of(NEW)] == [
        {"how": "approve", "by": "platform-team", "reason": "reviewed"}
    ]
    again = loading(DEMO / "model-rebuilt.fatbin", NEW)
    assert warden.run(again).verdicts == ["equivalent", "known"]
    one = f"alert:1:{digest_of(NEW)[7:15]}"
    warden("baseline", "approve", warden.baseline, one, "--undo").succeeded()
    assert warden.run(again).verdicts == ["equivalent", "unknown"]


def test_what_an_approval_of_an_alert_refuses(warden):
    warden.run(loading(FOREIGN, warden.write("junk", "no GPU code\0"), NEW)).succeeded()
    before = warden.baseline.read_bytes()

    def approve(target):
        return warden("baseline", "approve", warden.baseline, target, *WHY)

    approve("alert:1").refused(2, "mining traits", "alert:1:DIGEST")
    approve("alert:2").refused(2, "alert 2")
    approve("alert:9").refused(2, "no alert 9")
    approve("alert:one").refused(2, "not the number")
    approve(f"alert:3:{digest_of(FOREIGN)}").refused(2, "exactly one module")
    assert warden.baseline.read_bytes() == before
    approve(f"alert:1:{digest_of(FOREIGN)}").succeeded()

    # Evidence that was swapped is not what gets approved.
    (warden.state / "evidence" / digest_of(NEW)[7:]).write_bytes(
        (DEMO / "model.fatbin").read_bytes()
    )
    assert "covers those exact bytes" in approve("alert:3").succeeded().err
    result = warden.run(loading(FOREIGN, NEW, DEMO / "model.fatbin"))
    assert result.verdicts == ["known", "known", "unknown"]


def test_each_user_has_a_store_that_others_cannot_read(public):
    public.run([public.folder / CLIENT.name, public.write("new.ptx", NEW.read_bytes())])
    assert len(public.alerts()) == 1
    program = public.folder / PROGRAM.name
    public.plain([program, "alerts"], **NOBODY).refused(2, "Permission denied")

    env = {"HOME": str(public.folder / "home"), "LD_LIBRARY_PATH": str(public.folder)}
    job = ["run", "--baseline", public.baseline, "--", f"./{CLIENT.name}", "new.ptx"]
    assert "  alert    1\n" in public.plain([program, *job], env=env, **NOBODY).err
    assert public.plain([program, "alerts"], env=env, **NOBODY).status == 1
    assert (public.folder / "home/.local/state/cuwarden/alerts.db").exists()
