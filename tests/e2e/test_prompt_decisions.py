"""Nothing holds up a decision. Each obstacle stays in place until the decision has been seen."""

import contextlib
import fcntl
import os
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from agents import own_memory, status_of
from frameworks import ENVIRONMENT
from harness import (
    FOREIGN,
    GOOD,
    NOT_INITIALIZED,
    NOT_PERMITTED,
    PROGRAM,
    ROOT,
    digest_of,
    json_lines,
    loading,
    need,
    python,
)
from runtimes import eventually

ENFORCING = ("--default-workload", "train", "--enforce")
MODEL, NEW = ROOT / "demo/modules/model.fatbin", ROOT / "demo/modules/scanner-style.ptx"
# Less than the minute after which the agent replaces a stopped worker, and the obstacle is gone.
PATIENCE = 40


def assert_killed(agent, file):
    job = agent.spawn(python("load(read(sys.argv[1])); sys.stdin.read()", file))
    assert job.wait(PATIENCE) == -signal.SIGKILL
    job.communicate()


def kills_in_events(agent):
    return sorted(e["module"]["digest"] for e in agent.events("load") if e["action"] == "killed")


def kills_in_alerts(agent):
    """Empty while the store cannot be read."""
    alerts = json_lines(agent.warden("alerts", "--state", agent.state, "--json").out)
    assert all(alert["killed"] == alert["count"] for alert in alerts)
    return sorted(m["digest"] for a in alerts for m in a["modules"] for _ in range(m["count"]))


def wait_for_kills(found_by, agent, *files):
    wanted = sorted(map(digest_of, files))
    eventually(lambda: found_by(agent) == wanted, found_by.__name__, PATIENCE, pause=0.1)


@contextlib.contextmanager
def stopping():
    """Gives a function that stops a process until the block ends."""
    with contextlib.ExitStack() as stack:

        def resume(pidfd):
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGCONT)
            os.close(pidfd)

        def stop(pid):
            pidfd = os.pidfd_open(pid)
            stack.callback(resume, pidfd)
            signal.pidfd_send_signal(pidfd, signal.SIGSTOP)

        yield stop


@contextlib.contextmanager
def open_select(agent):
    with contextlib.closing(sqlite3.connect(agent.state / "alerts.db", timeout=PATIENCE)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM sqlite_master").fetchall()
        yield


def holds_a_large_module(worker):
    with contextlib.suppress(OSError, KeyError):
        # One that is still root is just starting, and shares the agent's memory.
        return not status_of(worker)["Uid"].startswith("0") and own_memory(worker) > 64 << 20
    return False


def test_a_kill_does_not_wait_for_the_neighbours_large_modules(agent):
    nccl = need(next(ENVIRONMENT.glob("lib/*/*/nvidia/nccl/lib/libnccl.so.2"), None), "NCCL")
    # Each has its entries in another order, so that no cache spares the work.
    code = """
        from formats import fatbin_at, fatbin_entries, make_fatbin
        with open(sys.argv[1], "rb") as file:
            library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        largest = max((fatbin_at(library, at) for at in fatbin_offsets(library)), key=len)
        entries, turn = fatbin_entries(largest), int(sys.argv[2])
        module = make_fatbin(entries[turn:] + entries[:turn])
        print(flush=True)
        input()
        load(module)
        sys.stdin.read()
    """
    agent.allow("lenient", GOOD)
    rules = [{"cgroup": "/*/neighbour-*", "workload": "lenient", "enforce": False}]
    agent.start(*ENFORCING, config={"ring_buffer": "512MiB", "rules": rules})
    neighbours = [agent.spawn(python(code, nccl, n), group=f"neighbour-{n}") for n in range(4)]
    for neighbour in neighbours:
        assert neighbour.stdout.readline() == "\n"
    for neighbour in neighbours:
        print(file=neighbour.stdin, flush=True)

    with stopping() as stop:
        stopped, deadline = set(), time.monotonic() + PATIENCE
        while len(stopped) < len(neighbours) and time.monotonic() < deadline:
            for worker in filter(holds_a_large_module, set(agent.workers()) - stopped):
                stop(worker)
                stopped.add(worker)
                # The agent may keep the others waiting for this one.
                deadline = time.monotonic() + 3
            time.sleep(0.01)
        assert stopped
        assert_killed(agent, FOREIGN)
        assert_killed(agent, agent.warden.write("padded.ptx", NEW.read_text() + "//\n" * (1 << 20)))
        assert all(status_of(worker)["State"].startswith("T") for worker in stopped)
        assert all(neighbour.poll() is None for neighbour in neighbours)


def test_an_open_select_costs_no_kill_no_event_and_no_alert(agent):
    files = [FOREIGN, MODEL, NEW, FOREIGN]
    with open_select(agent.start(*ENFORCING)):
        for file in files:
            assert_killed(agent, file)
        wait_for_kills(kills_in_events, agent, *files)
    wait_for_kills(kills_in_alerts, agent, *files)
    evidence = {file.read_bytes() for file in (agent.state / "evidence").iterdir()}
    assert evidence == {file.read_bytes() for file in files}


def overwrite(database):
    database.write_bytes(b"\xff" * database.stat().st_size)


def spoil_tables(database):
    """The header and the schema stay sound, so the damage shows only when a table is used."""
    content = database.read_bytes()
    page_size = int.from_bytes(content[16:18], "big")
    with contextlib.closing(sqlite3.connect(database)) as connection:
        pages = connection.execute("SELECT rootpage FROM sqlite_master WHERE rootpage").fetchall()
    with open(database, "r+b") as file:
        for (page,) in pages:
            os.pwrite(file.fileno(), b"\xff" * page_size, (page - 1) * page_size)
        # A new change counter, or a running agent would go on with the pages in its cache.
        os.pwrite(file.fileno(), b"\x7f\0\0\0", 24)


@pytest.mark.parametrize("damage", [overwrite, spoil_tables])
@pytest.mark.parametrize("when", ["before the start", "while it runs"])
def test_a_damaged_store_is_set_aside(agent, damage, when):
    database = agent.state / "alerts.db"
    assert_killed(agent.start(*ENFORCING), MODEL)
    wait_for_kills(kills_in_alerts, agent, MODEL)
    if when == "before the start":
        agent.stop()
    damage(database)
    damaged = database.read_bytes()
    if when == "before the start":
        agent.start(*ENFORCING)

    assert_killed(agent, FOREIGN)
    wait_for_kills(kills_in_alerts, agent, FOREIGN)
    agent.stop()
    (notice,) = agent.notices("agent", "alerts_set_aside")
    assert notice["fault"]
    (aside,) = agent.state.glob("damaged-*")
    assert (aside / "alerts.db").read_bytes() == damaged
    for folder, module in [(aside, MODEL), (agent.state, FOREIGN)]:
        assert [digest_of(file) for file in (folder / "evidence").iterdir()] == [digest_of(module)]


def test_a_full_disk_at_the_first_start_costs_no_kill_and_no_alert(agent, small_disk):
    agent.state = small_disk / "state"
    filler = small_disk / "filler"
    filler.write_bytes(bytes(2 << 20))
    assert agent.start(*ENFORCING).wait_for_notice("agent", "alerts_failed")["fault"]
    assert_killed(agent, FOREIGN)
    wait_for_kills(kills_in_events, agent, FOREIGN)

    filler.unlink()
    wait_for_kills(kills_in_alerts, agent, FOREIGN)
    assert_killed(agent, MODEL)
    wait_for_kills(kills_in_alerts, agent, FOREIGN, MODEL)
    assert agent.notices("agent", "alerts_set_aside") == []


def test_a_kill_is_recorded_though_the_agent_stops_during_the_search_for_traits(agent):
    workers = agent.start(*ENFORCING).workers()
    (searcher,) = (pid for pid in workers if b"traits" in Path(f"/proc/{pid}/cmdline").read_bytes())
    with stopping() as stop:
        stop(searcher)
        assert_killed(agent, FOREIGN)
        seen = agent.stop()
    assert [(event["type"], event.get("action")) for event in seen.events] == [("load", "killed")]
    assert kills_in_alerts(agent) == [digest_of(FOREIGN)]


def test_a_kill_is_recorded_though_the_agent_stops_while_the_store_is_locked(agent):
    with open_select(agent.start(*ENFORCING)):
        assert_killed(agent, FOREIGN)
        agent.process.terminate()
        wait_for_kills(kills_in_events, agent, FOREIGN)
    assert agent.process.wait(PATIENCE) == 0
    assert kills_in_alerts(agent) == [digest_of(FOREIGN)]


@pytest.fixture
def stalled_pipe(tmp_path):
    """The path of a small pipe that is open for reading, and is never read."""
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
    yield tmp_path / "pipe"
    os.close(reader)


@pytest.mark.parametrize("shares_stderr", [False, True], ids=["alone", "with standard error"])
def test_run_judges_and_ends_though_its_events_are_not_read(real, stalled_pipe, shares_stderr):
    real.scan(GOOD).succeeded()
    command = loading(*[GOOD] * 100, FOREIGN, GOOD)
    options = ["--baseline", real.baseline, "--enforce", "--events", stalled_pipe]
    with open(stalled_pipe, "w") as pipe:
        stderr = pipe if shares_stderr else subprocess.PIPE
        run = real.start([PROGRAM, "run", *options, "--", *command], stderr=stderr, process_group=0)
    try:
        run.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        os.killpg(run.pid, signal.SIGKILL)
        raise
    result = real.finish(run)
    assert result.answers == [NOT_INITIALIZED] * 100 + [NOT_PERMITTED, NOT_INITIALIZED]
    assert result.status == 125
    assert shares_stderr or "some events could not be written" in result.err
    assert [(alert["kind"], alert["denied"]) for alert in real.alerts()] == [("unknown", 1)]


def test_run_ends_on_a_stalled_pipe_though_its_store_fails_too(real, stalled_pipe):
    real.scan(GOOD).succeeded()
    real.state.mkdir()
    (real.state / "alerts.db").write_bytes(b"\xff" * 8192)
    command = loading(*[GOOD] * 100, FOREIGN)
    options = ["--baseline", real.baseline, "--events", stalled_pipe]
    with open(stalled_pipe, "w") as pipe:
        run = real.start([PROGRAM, "run", *options, "--", *command], stderr=pipe)
    assert real.finish(run).status == 125


def test_run_waits_for_a_slow_reader_of_standard_error_alone(real):
    real.scan(GOOD).succeeded()
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    run = real.start(real.run_line(loading(FOREIGN)), stderr=writer)
    os.close(writer)
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(7)
    with open(reader) as stream:
        assert stream.read().endswith("1 unknown; 1 finding\n")
    assert real.finish(run).status == 0


def test_a_disk_that_hangs_costs_no_kill_and_no_event(agent):
    agent.start(*ENFORCING)
    # Opening it for the first evidence waits for a reader.
    os.mkfifo(agent.state / "evidence/draft")
    for file in (FOREIGN, MODEL):
        assert_killed(agent, file)
    wait_for_kills(kills_in_events, agent, FOREIGN, MODEL)
    assert "does not answer" in agent.wait_for_notice("agent", "alerts_failed")["reason"]
    with open(agent.state / "evidence/draft", "rb") as draft:
        assert draft.read() == FOREIGN.read_bytes()
    wait_for_kills(kills_in_alerts, agent, FOREIGN, MODEL)


@pytest.mark.parametrize(("offset", "status"), [(47, "alerts_set_aside"), (60, "alerts_failed")])
def test_no_header_of_the_store_keeps_the_agent_from_starting(agent, offset, status):
    agent.start(*ENFORCING).stop()
    with open(agent.state / "alerts.db", "r+b") as file:
        os.pwrite(file.fileno(), b"\x09", offset)
    assert agent.start(*ENFORCING).wait_for_notice("agent", status)["fault"]
    assert_killed(agent, FOREIGN)


def test_doctor_names_a_damaged_store(agent):
    agent.start(*ENFORCING).stop()
    spoil_tables(agent.state / "alerts.db")
    result = agent.warden.plain(agent.line(command="doctor"))
    assert result.status == 1 and "FAILED  state" in result.out and "damaged" in result.out


def test_a_locked_store_does_not_keep_a_job_from_starting(real):
    real.trust(GOOD).run(loading(GOOD), "--state", real.state).succeeded()
    with contextlib.closing(sqlite3.connect(real.state / "alerts.db")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        result = real.run(loading(GOOD), "--state", real.state).succeeded()
    assert result.verdicts == ["known"]
