"""What `run` says, and how it stands in for its command."""

import os
import pty
import pwd
import re
import select
import signal
import socket
from pathlib import Path

import pytest
from agents import status_of
from formats import flip_bit
from harness import FIXTURES, FOREIGN, GOOD, PROGRAM, ROOT, digest_of, loading, python
from runtimes import eventually

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")


def test_every_field_of_an_event(real):
    result = real.trust(GOOD).run(
        python(f"""
            print(os.getpid(), os.readlink("/proc/self/exe"))
            load(b"{GOOD}", "cuModuleLoad")
            load(read("{GOOD}"))
        """)
    )
    by_path, from_memory = result.events
    pid, exe = result.out.split()
    assert TIME.fullmatch(by_path.pop("time"))
    assert TIME.fullmatch(by_path["process"].pop("start_time"))
    by_path.pop("container", None)
    module = {"digest": digest_of(GOOD), "format": "fatbin", "size": GOOD.stat().st_size}
    assert by_path == {
        "schema": 1,
        "host": socket.gethostname(),
        "run_id": from_memory["run_id"],
        "seq": 1,
        "type": "load",
        "load_id": 1,
        "api": "cuModuleLoad",
        "workload": "train",
        "baseline": digest_of(real.baseline),
        "verdict": "known",
        "reason": "its digest is in the baseline",
        "action": "allowed",
        "module": {**module, "origin": "path", "path": str(GOOD)},
        "process": {"pid": int(pid), "exe": exe, "uid": os.getuid()},
        "user": pwd.getpwuid(os.getuid()).pw_name,
        "cgroup": Path("/proc/self/cgroup").read_text().partition("0::")[2].strip(),
    }
    assert from_memory["module"] == {**module, "origin": "memory"}


def test_a_finding_says_what_who_and_which_kernels(simulated):
    cubin = FIXTURES / "sm_90.cubin"
    tampered = simulated.write("tampered", flip_bit(cubin.read_bytes(), ".text._Z6exposePPv"))
    result = simulated.trust(cubin).run(loading(tampered, tampered, FOREIGN, cubin))
    process = result.events[0]["process"]
    for line in [
        "cuwarden: modified: 1 of 3 kernels differs\n",
        f"  module   {digest_of(tampered)} (cubin, {cubin.stat().st_size} bytes)\n",
        f"  nearest  {digest_of(cubin)}\n",
        "  changed  expose(void**)\n",
        "  kernels  search_nonce(unsigned int, unsigned int, unsigned int*)\n",
    ]:
        assert result.err.count(line) == 1
    assert f"  by       pid {process['pid']}, {process['exe']}" in result.err
    assert result.summary == (
        "cuwarden: train: 4 modules checked: 1 known, 2 modified, 1 unknown; 3 findings"
    )


def test_hostile_names_stay_plain_text(simulated):
    hostile = (FIXTURES / "sm_90.cubin").read_bytes().replace(b"scale", b"\x1b[J\n\xff")
    result = simulated.trust(FOREIGN).run(loading(simulated.write("hostile", hostile)))
    assert "\\x1b[J\\x0a\ufffd" in result.err
    assert "\x1b[J\n\ufffd" in result.events[0]["kernels"]["names"]


def test_several_baselines(simulated):
    other = simulated.trust(FOREIGN).baseline.rename(simulated.folder / "other")
    result = simulated.trust(GOOD).run(loading(GOOD, FOREIGN), "--baseline", other)
    assert result.verdicts == ["known"] * 2
    assert [e["baseline"] for e in result.events] == [
        digest_of(simulated.baseline),
        digest_of(other),
    ]


def test_exit_statuses(simulated):
    def status(module, own, *flags):
        return simulated.run(python(f"load(read('{module}')); sys.exit({own})"), *flags).status

    simulated.trust(GOOD)
    assert status(FOREIGN, 0) == 0
    assert status(FOREIGN, 0, "--error-exitcode", "9") == 9
    assert status(FOREIGN, 3, "--error-exitcode", "9") == 3
    assert status(GOOD, 0, "--error-exitcode", "9") == 0
    assert simulated.run(["sh", "-c", "kill -USR1 $$"]).status == -signal.SIGUSR1
    simulated.run(["no-such-program"]).refused(127, "no-such-program")
    simulated.run([GOOD]).refused(126, "Permission denied")


def test_streams_and_arguments_pass_untouched(simulated):
    script = 'cat; printf "<%s>" "$@"; echo own >&2; ls /proc/self/fd'
    command = ["sh", "-c", script, "sh", "--help", "--", "", "[a,b]"]
    result = simulated.trust(GOOD).run(command, stdin="input")
    assert result.out == simulated.plain(command, stdin="input").out
    assert result.out.startswith("input<--help><--><><[a,b]>")
    assert result.err == "own\ncuwarden: train: no GPU module was loaded\n"


def test_the_command_inherits_ignored_and_blocked_signals(simulated):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    result = simulated.trust(GOOD).run(command, preexec_fn=prepare).succeeded()
    assert result.out == simulated.plain(command, preexec_fn=prepare).out


COUNT_SIGNALS = python("""
    import signal
    wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    while True:
        print("waiting", flush=True)
        info = signal.sigwaitinfo(wanted)
        print(info.si_signo, flush=True)
        if info.si_signo == signal.SIGTERM:
            sys.exit(42)
""")


def test_signals_reach_the_command_once(simulated):
    terminal, inside = pty.openpty()

    def take_terminal():
        os.setsid()
        os.close(os.open(os.ttyname(inside), os.O_RDWR))

    process = simulated.trust(GOOD).start(
        simulated.run_line(COUNT_SIGNALS), preexec_fn=take_terminal
    )
    received = []
    for send in (
        lambda: os.write(terminal, b"\x03"),
        lambda: process.send_signal(signal.SIGUSR1),
        process.terminate,
    ):
        assert process.stdout.readline() == "waiting\n"
        send()
        received.append(int(process.stdout.readline()))
    assert received == [signal.SIGINT, signal.SIGUSR1, signal.SIGTERM]
    assert simulated.finish(process).status == 42
    os.close(terminal)
    os.close(inside)


def test_leaves_no_files_behind(simulated, temporary):
    simulated.trust(GOOD).env["TMPDIR"] = str(temporary)
    assert simulated.run(["sh", "-c", f"ls {temporary}; kill $$"]).out.startswith("cuwarden-")
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda good: b"", "not a baseline"),
        (lambda good: b'{"workload": "train"}', "not a baseline"),
        (lambda good: good[: len(good) // 2], "truncated"),
        (lambda good: good[:-60] + bytes([good[-60] ^ 1]) + good[-59:], "damaged"),
    ],
)
def test_a_bad_baseline_stops_the_run_before_it_starts(simulated, content, words):
    simulated.trust(GOOD).baseline.write_bytes(content(simulated.baseline.read_bytes()))
    simulated.run(["echo", "started"]).refused(125, str(simulated.baseline), words)
    simulated("baseline", "show", simulated.baseline).refused(2, words)


def test_bad_usage(simulated):
    simulated.run(["true"]).refused(125, "No such file")
    simulated.trust(GOOD)
    simulated.run(["true"], "--enfroce").refused(125, "--enfroce")
    simulated.run(["true"], "--error-exitcode", "256").refused(125, "--error-exitcode")
    simulated.run([]).refused(125, "command to run is missing")
    simulated("run", "--baseline", simulated.baseline, "true").refused(125, "after --")
    simulated("run", "--baseline", simulated.baseline, "--events", "no/e", "--", "true").refused(
        125, "no/e"
    )
    simulated("run", "--", "true").refused(125, "--baseline")
    simulated().refused(2, "--help")
    simulated("frobnicate").refused(2, "frobnicate")
    simulated("baseline").refused(2, "cuwarden baseline --help")
    simulated("inspect").refused(2, "FILE")
    assert "--enforce" in simulated("run", "--help").succeeded().out


@pytest.mark.parametrize("fixture", ["real", "standin"])
def test_the_demo(request, fixture):
    warden = request.getfixturevalue(fixture)
    warden.env["CUWARDEN_DEMO_DRIVER"] = str(warden.driver.parent)
    shown = warden.plain([ROOT / "scripts/demo"]).succeeded().out
    assert ("stand-in" if fixture == "standin" else "on a simulated card") in shown
    for words in [
        "1 known;",
        "1 equivalent;",
        "changed  update_weights(",
        "2 unknown;",
        "1 denied",
    ]:
        assert words in shown


def test_job_control_in_an_interactive_shell(simulated):
    terminal, inside = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], inside)
    shell = simulated.trust(GOOD).start(["setsid", "--ctty", "bash", "--norc", "-i"], **streams)
    run = f"{PROGRAM} run --baseline {simulated.baseline} --"

    def type_until(keys, expected):
        os.write(terminal, keys.encode())
        shown = b""
        while expected.encode() not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)
        return shown

    def wait_until_stopped(pid):
        eventually(lambda: status_of(pid)["State"].startswith("T"), "the command to stop")

    script = "echo $$=$((6 * 7)); exec sed s/in/out/"
    try:
        # `timeout` starts a process group of its own.
        for before in ("", "timeout 100"):
            shown = type_until(f"{run} {before} sh -c '{script}'\n", "=42")
            type_until("first in\n", "first out")
            type_until("\x1a", "Stopped")
            # `timeout` can stop before its child, which would then read the next line.
            wait_until_stopped(int(re.search(rb"(\d+)=42", shown)[1]))
            type_until("fg\n", "sed")
            type_until("second in\n", "second out")
            type_until("\x03", "no GPU module was loaded")
        type_until(f"{run} sh -c 'kill -TSTP $$; echo $((6 * 8))'\n", "Stopped")
        type_until("fg\n", "48")
    finally:
        os.close(terminal)
        os.close(inside)
        shell.kill()
        shell.wait()


def test_a_pipe_ends_when_the_command_closes_it(simulated):
    reading, writing = os.pipe()
    command = python(f"os.close({writing}); input()")
    process = simulated.trust(GOOD).start(simulated.run_line(command), pass_fds=[writing])
    os.close(writing)
    assert select.select([reading], [], [], 60)[0] and os.read(reading, 1) == b""
    simulated.finish(process, "\n").succeeded()


def test_events_never_go_into_the_baseline(simulated):
    baseline = simulated.trust(GOOD).baseline
    simulated("run", "--baseline", baseline, "--events", baseline, "--", "true").refused(
        125, "damage"
    )
