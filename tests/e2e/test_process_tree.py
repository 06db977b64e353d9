"""The sensor follows a whole process tree, and says where it could not."""

import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from harness import BUILD, CLIENT, FOREIGN, GOOD, NOBODY, PROGRAM, need, need_root, python

STATIC = BUILD / "tests/launcher-static"


def pids(result):
    return {event["process"]["pid"] for event in result.events}


def test_threads_and_forks_at_once(real):
    result = real.trust(GOOD).run(
        python(f"""
            import threading
            module, _ = read("{GOOD}"), cuda()
            def work():
                for _ in range(100):
                    load(module)
            threads = [threading.Thread(target=work) for _ in range(12)]
            for thread in threads:
                thread.start()
            for _ in range(4):
                if os.fork() == 0:
                    work()
                    os._exit(0)
            for _ in range(4):
                os.wait()
        """)
    )
    assert result.verdicts == ["known"] * 1600
    assert [event["seq"] for event in result.events] == list(range(1, 1601))
    assert len({event["load_id"] for event in result.events}) == 1600
    assert len(pids(result)) == 5


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_python_multiprocessing(real, method):
    result = real.trust(GOOD).run(
        python(f"""
            import multiprocessing
            context = multiprocessing.get_context("{method}")
            workers = [context.Process(target=load, args=[read("{GOOD}")]) for _ in range(3)]
            for worker in workers:
                worker.start()
        """)
    )
    assert (result.verdicts, len(pids(result)), result.gaps) == (["known"] * 3, 3, [])


def test_a_shell_with_a_pipeline_an_orphan_and_exec(real):
    script = f"{CLIENT} {GOOD} | cat; ({CLIENT} {GOOD} &); exec {CLIENT} {FOREIGN}"
    result = real.trust(GOOD).run(["sh", "-c", script]).succeeded()
    assert sorted(result.verdicts) == ["known"] * 12 + ["unknown"] * 6
    assert {event["process"]["exe"] for event in result.events} == {str(CLIENT)}


@pytest.mark.parametrize(
    "how",
    ["execve", "execv", "execvp", "execvpe", "execl", "execlp", "execle", "fexecve", "execveat"]
    + ["posix_spawn", "posix_spawnp"],
)
def test_an_emptied_environment_does_not_shed_the_sensor(simulated, how):
    result = simulated.trust(GOOD).run([BUILD / "tests/launcher", how, CLIENT, FOREIGN]).succeeded()
    assert result.verdicts == ["unknown"] * 6


def test_subprocess_with_its_own_environment(real):
    code = f"""
        import subprocess
        subprocess.run(["{CLIENT}", "{GOOD}"], env={{"LD_LIBRARY_PATH": "{real.driver.parent}"}})
    """
    assert real.trust(GOOD).run(python(code)).verdicts == ["known"] * 6


@pytest.mark.parametrize("before", [[], ["env"]], ids=["directly", "by exec"])
def test_a_static_command_is_a_finding(simulated, before):
    result = simulated.trust(GOOD).run([*before, STATIC, "none"], "--error-exitcode", "9")
    assert (result.status, [gap["type"] for gap in result.gaps]) == (9, ["uncovered"])
    assert "static" in result.err
    assert result.summary.endswith("1 uncovered; 1 finding")


def test_a_static_helper_is_named_but_pages_nobody(simulated):
    result = simulated.trust(GOOD).run(["sh", "-c", f"{STATIC} none; {CLIENT} {GOOD}"])
    assert result.gaps == []
    assert result.summary.endswith(f"the sensor cannot enter them: {STATIC} (static)")


def test_a_driver_opened_without_the_sensor_is_noticed(simulated):
    waiting = "import ctypes, os, time\nctypes.CDLL('libcuda.so.1')\n"
    waiting += f"while not os.path.getsize('{simulated.events}'): time.sleep(0.05)"
    script = simulated.trust(GOOD).write("wait.py", waiting)
    result = simulated.run(["sh", "-c", f"{STATIC} execv {sys.executable} {script}; true"])
    (gap,) = result.gaps
    assert "without the sensor" in gap["reason"]
    assert gap["process"]["exe"] == os.path.realpath(sys.executable)


def test_a_daemon_is_reported_and_left_running(simulated):
    result = simulated.trust(GOOD).run(["sh", "-c", "sleep 100 >/dev/null 2>&1 & echo $!"])
    os.kill(result.answers[0], signal.SIGKILL)
    (gap,) = result.gaps
    assert "1 process outlived the command" in gap["reason"]
    assert gap["process"]["pid"] == result.answers[0]


def test_a_nested_run_sees_each_load_once(simulated):
    inner = [PROGRAM, "run", "--baseline", simulated.baseline, "--", CLIENT, GOOD]
    assert "6 modules checked: 6 known" in simulated.trust(GOOD).run(inner).err


def test_without_root(public):
    learn = ["./cuwarden", "learn", "--workload", "train", "-o", "own"]
    workload = ["--", "./client-lazy", GOOD.name]
    public.plain([*learn, *workload], **NOBODY).succeeded()
    result = public.plain(["./cuwarden", "run", "--baseline", "own", *workload], **NOBODY)
    assert result.summary == "cuwarden: train: 6 modules checked: 6 known; no findings"


def test_a_child_that_drops_root(public):
    command = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "./client-lazy"]
    assert public.run([*command, GOOD.name]).verdicts == ["known"] * 6


def test_a_setuid_command_is_a_finding(public):
    # It gains no more than another unprivileged user's id.
    program = shutil.copy(BUILD / "tests/launcher", public.folder / "setuid")
    os.chown(program, 65533, 65533)
    os.chmod(program, 0o4755)
    for command in [program, "none"], ["sh", "-c", f"{program} none; true"]:
        result = public.plain(["./cuwarden", *public.run_line(command)[1:]], **NOBODY).succeeded()
        assert [gap["type"] for gap in result.gaps] == ["uncovered"]


@pytest.mark.parametrize("has_tmp", [True, False], ids=["with tmp", "read-only"])
def test_as_the_entry_point_of_a_container(real, has_tmp):
    need_root()
    runc = [need(shutil.which("runc"), "runc"), "--root", real.trust(GOOD).folder / "runc"]
    # The container image has the C library and the workload, and nothing that cuwarden needs.
    rootfs = real.folder / "rootfs"
    linked = subprocess.check_output(["ldd", CLIENT], env=real.env, text=True).split()
    for library in [word for word in linked if word.startswith("/") and "libcuda" not in word]:
        real.write(f"rootfs{library}", Path(library).read_bytes()).chmod(0o755)
    shutil.copy(CLIENT, rootfs)
    shutil.copy(FOREIGN, rootfs)

    real.plain([*runc, "spec"]).succeeded()
    config = json.loads((real.folder / "config.json").read_text())
    container_id = uuid.uuid4().hex * 2
    arguments = ["/cuwarden", "run", "--baseline", "/baseline", "--events", "/dev/stderr"]
    arguments += ["--enforce", "--error-exitcode", "9", "--", "/client-lazy", FOREIGN.name]
    config["process"].update(
        terminal=False, args=arguments, env=["LD_LIBRARY_PATH=/driver"], rlimits=[]
    )
    config["linux"].pop("resources")
    binds = {"/cuwarden": PROGRAM, "/baseline": real.baseline, "/driver": real.driver.parent}
    config["mounts"] = [{"destination": "/proc", "type": "proc", "source": "proc"}] + [
        {"destination": inside, "type": "bind", "source": str(outside), "options": ["bind", "ro"]}
        for inside, outside in binds.items()
    ]
    config["mounts"].append({"destination": "/dev", "type": "tmpfs", "source": "tmpfs"})
    if has_tmp:
        config["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"})
    real.write("config.json", json.dumps(config))

    result = real.plain([*runc, "run", container_id])
    assert (result.status, result.answers) == (9, [800] * 6), result.err
    events = [json.loads(line) for line in result.err.splitlines() if line.startswith("{")]
    assert [event["verdict"] for event in events] == ["unknown"] * 6
    assert events[0]["process"]["exe"] == "/client-lazy"
    assert events[0]["container"] == {"id": container_id}


@pytest.mark.parametrize("call", ["os.system(command)", "libc.pclose(libc.popen(command, b'w'))"])
def test_a_shell_started_by_the_c_library_after_clearing_the_environment(simulated, call):
    result = simulated.trust(GOOD).run(
        python(f"""
            libc = ctypes.CDLL(None)
            libc.popen.restype = type("File", (ctypes.c_void_p,), {{}})
            os.environ.clear()
            command = b"LD_LIBRARY_PATH={simulated.driver.parent} {CLIENT} {FOREIGN}"
            {call}
        """)
    )
    assert result.verdicts == ["unknown"] * 6


def test_a_job_that_empties_its_temporary_folder(simulated, temporary):
    simulated.trust(GOOD).env["TMPDIR"] = str(temporary)
    script = f"rm -r {temporary}/cuwarden-*; {CLIENT} {FOREIGN}"
    result = simulated.run(["sh", "-c", script], "--enforce")
    assert (result.answers, result.gaps) == ([800] * 6, [])


def test_a_sandbox_that_hides_the_sensor_is_a_finding(simulated, temporary):
    need_root()
    simulated.trust(GOOD).env["TMPDIR"] = str(temporary)
    script = f"mount -t tmpfs own {temporary}; {CLIENT} {GOOD}"
    result = simulated.run(["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script])
    assert result.answers == [0] * 6 and "ld.so" not in result.err
    assert "out of reach" in result.gaps[0]["reason"]


def test_becoming_a_static_program_counts_even_after_running_it_as_a_helper(simulated):
    result = simulated.trust(GOOD).run(["sh", "-c", f"{STATIC} none; exec {STATIC} none"])
    assert [gap["type"] for gap in result.gaps] == ["uncovered"]
