"""Finding drivers by what processes map, and saying so where that is not enough."""

import os
import shutil
import stat
import subprocess

import pytest
from agents import Agent
from conftest import real_driver
from harness import CLIENT, FOREIGN, GOOD, INPUTS, LOAD_CALLS, NOBODY, Warden, need, python
from runtimes import Runc, eventually

TRAIN = ("--default-workload", "train")
LATE_LOAD = """
    import time
    library = ctypes.CDLL(sys.argv[1])
    time.sleep(0.25)
    call(symbol("cuModuleLoadData", library), handle(), read(sys.argv[2]))
"""


@pytest.fixture
def overlay(tmp_path, driver):
    """Gives mounts that share one layer, which has the driver under another name."""
    (tmp_path / "layer").mkdir()
    shutil.copy(driver, tmp_path / "layer/libinnocent.so")
    mounts = []

    def mount():
        upper, work, merged = (tmp_path / f"{name}{len(mounts)}" for name in ("u", "w", "m"))
        for folder in (upper, work, merged):
            folder.mkdir()
        options = f"lowerdir={tmp_path}/layer,upperdir={upper},workdir={work}"
        subprocess.run(["mount", "-t", "overlay", "overlay", "-o", options, merged], check=True)
        mounts.append(merged)
        return merged

    yield mount
    for merged in filter(os.path.ismount, mounts):
        subprocess.run(["umount", "--lazy", merged], check=True)


def test_a_hosts_driver_is_found_and_then_kept(agent):
    agent.start(*TRAIN, names_driver=False)
    agent.run(python(LATE_LOAD, agent.warden.driver, GOOD)).succeeded()
    # This one loads at once.
    agent.run([CLIENT, FOREIGN]).succeeded()
    seen = agent.stop()
    assert seen.gaps == [] and seen.verdicts[:2] == ["known", "unknown"]
    assert len(agent.notices("driver", "probed")) == 1


def test_a_containers_renamed_driver_on_overlayfs_is_probed_once_and_let_go(agent, overlay):
    first, second = overlay(), overlay()
    code = LATE_LOAD + "    print(flush=True)\n    sys.stdin.read()"
    agent.start(names_driver=False)
    with Runc(agent.cgroup) as runc:

        def start(layer, module):
            def bring_driver(config):
                mount = {"destination": "/app", "source": layer, "options": ["rbind"]}
                config["mounts"].append(mount)

            command = python(code, "/app/libinnocent.so", module)
            container = runc.start(command, "train", change=bring_driver)
            container.client.stdout.readline()
            return container

        early, late = start(first, GOOD), start(second, FOREIGN)
        early.finish().succeeded()
        # The probes came through this mount, and are still needed.
        subprocess.run(["umount", first], check=True)
        late.finish().succeeded()
    assert agent.wait_for_notice("driver", "released")["path"] == "/app/libinnocent.so"
    eventually(lambda: not [link for link in agent.descriptors() if "innocent" in link], "a close")
    seen = agent.stop()
    assert seen.gaps == [] and seen.verdicts == ["known", "unknown"]
    assert [event["container"]["id"] for event in seen.loads] == [early.id, late.id]
    assert len(agent.notices("driver", "probed")) == 1


@pytest.mark.parametrize("prefix", [[], ["unshare", "-m"]], ids=["plain", "as a service"])
def test_probes_do_not_keep_the_host_from_unmounting(agent, overlay, prefix):
    merged = overlay()
    shutil.copy(GOOD, merged)
    code = LATE_LOAD + "    load(map_file(sys.argv[2]))"
    agent.start(*TRAIN, prefix=prefix).run(
        python(code, merged / "libinnocent.so", merged / GOOD.name)
    ).succeeded()
    assert agent.wait_for(2)[1]["module"]["path"] == str(merged / GOOD.name)
    subprocess.run(["umount", merged], check=True)
    assert agent.stop().verdicts == ["known", "known"]


def test_a_driver_that_is_overwritten_gets_new_probes(agent, tmp_path):
    copy = shutil.copy(real_driver("575"), tmp_path / "libcuda.so.1")
    agent.start(*TRAIN, names_driver=False)
    agent.run(python(LATE_LOAD, copy, GOOD)).succeeded()
    shutil.copyfile(real_driver("595"), copy)
    agent.run(python(LATE_LOAD, copy, FOREIGN)).succeeded()
    assert agent.stop().verdicts == ["known", "unknown"]


def test_a_driver_that_is_overwritten_while_in_use_is_uncovered(agent, tmp_path):
    copy = shutil.copy(agent.warden.driver, tmp_path / "libcuda.so.1")
    code = LATE_LOAD + "    sys.stdin.read()\n    os._exit(0)"
    job = agent.start(*TRAIN, names_driver=False).spawn(python(code, copy, GOOD))
    agent.wait_for(1)
    with open(copy, "r+b") as file:
        file.write(b"gone")
    gap = agent.wait_for(2)[1]
    agent.warden.finish(job).succeeded()
    assert gap["type"] == "uncovered" and "overwritten while in use" in gap["reason"]


def test_a_driver_that_is_deleted_stays_probed_for_its_users(agent, tmp_path):
    copy = shutil.copy(agent.warden.driver, tmp_path / "libcuda.so.1")
    code = (
        LATE_LOAD
        + """
    os.unlink(sys.argv[1])
    time.sleep(4)
    call(symbol("cuModuleLoadData", library), handle(), read(sys.argv[2]))
    """
    )
    agent.start(*TRAIN, names_driver=False).run(python(code, copy, GOOD)).succeeded()
    agent.wait_for_notice("driver", "released")
    assert agent.stop().verdicts == ["known", "known"]


def test_a_process_that_came_first_is_uncovered_and_then_checked(agent):
    job = agent.spawn(python("cuda(); print(flush=True); input(); load(read(sys.argv[1]))", GOOD))
    job.stdout.readline()
    agent.start(*TRAIN, "--enforce", names_driver=False)
    agent.wait_for(1)
    agent.warden.finish(job, "\n").succeeded()
    gap, load = agent.stop().events
    assert (gap["type"], gap["process"]["pid"], gap["workload"]) == ("uncovered", job.pid, "train")
    assert "before the probes" in gap["reason"] and load["verdict"] == "known"


@pytest.mark.parametrize("name", ["libcuda.so.1", "libinnocent.so"])
def test_a_process_that_outruns_the_probes_is_uncovered(agent, tmp_path, name):
    copy = shutil.copy(agent.warden.driver, tmp_path / name)
    with agent.start(*TRAIN, names_driver=False).paused():
        job = agent.spawn(python(LATE_LOAD, copy, FOREIGN))
        agent.warden.finish(job).succeeded()
    (gap,) = agent.wait_for(1)
    assert (gap["type"], gap["process"]["pid"], gap["path"]) == ("uncovered", job.pid, str(copy))


def test_a_driver_is_found_after_the_kernel_dropped_events(agent):
    code = """
        with open(sys.executable, "rb") as file:
            for _ in range(5000):
                mmap.mmap(file.fileno(), 4096, prot=mmap.PROT_READ | mmap.PROT_EXEC).close()
        cuda()
        print(flush=True)
        input()
        load(read(sys.argv[1]))
    """
    with agent.start(*TRAIN, names_driver=False).paused():
        job = agent.spawn(["taskset", "-c", "0", *python(code, FOREIGN)])
        job.stdout.readline()
    agent.wait_for_notice("driver", "probed")
    agent.warden.finish(job, "\n").succeeded()
    seen = agent.stop()
    assert seen.verdicts == ["unknown"] and "dropped events" in seen.gaps[0]["reason"]


def test_a_device_without_a_probed_driver_is_uncovered(agent, tmp_path):
    # /dev/null stands in for the devices, under their names.
    for name in ("nvidia-uvm", "nvidiactl"):
        os.mknod(tmp_path / name, stat.S_IFCHR | 0o600, os.makedev(1, 3))
    hold = "device = open(sys.argv[1]); print(flush=True); sys.stdin.read()"
    agent.start(*TRAIN)
    jobs = [
        agent.spawn(python("cuda(); " + hold, "nvidia-uvm")),
        agent.spawn(python(hold, "nvidiactl")),
        agent.warden.start(python(hold, "nvidia-uvm")),
    ]
    for job in jobs:
        job.stdout.readline()
    jobs.append(agent.spawn(python(hold, "nvidia-uvm")))
    agent.wait_for(1)
    (gap,) = agent.stop().events
    for job in jobs:
        agent.warden.finish(job).succeeded()
    assert (gap["type"], gap["process"]["pid"]) == ("uncovered", jobs[-1].pid)
    assert "compute device" in gap["reason"]


def test_opencl_is_uncovered(agent, tmp_path):
    library = tmp_path / "librenamed.so"
    build = ["cc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libnvidia-opencl.so.1"]
    subprocess.run([*build, "-o", library], check=True)
    job = agent.start(*TRAIN).spawn(python("ctypes.CDLL(sys.argv[1]); sys.stdin.read()", library))
    (gap,) = agent.wait_for(1)
    agent.warden.finish(job).succeeded()
    assert gap["type"] == "uncovered" and "OpenCL" in gap["reason"]


def test_a_tenants_library_is_never_run(agent, tmp_path):
    source = """
        #include <stdio.h>
        #include <unistd.h>
        __attribute__((constructor)) void mark(void) { fprintf(fopen(MARK, "a"), "%d ", getpid()); }
        int cuModuleLoadData(void* handle, void* module) { return 0; }
    """
    library, mark = tmp_path / "libcuda.so.1", tmp_path / "mark"
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-Wl,-soname,libcuda.so.1,--hash-style=sysv"]
    subprocess.run([*build, f'-DMARK="{mark}"', "-o", library], input=source.encode(), check=True)
    job = agent.start(*TRAIN).spawn(python(LATE_LOAD, library, FOREIGN))
    agent.warden.finish(job).succeeded()
    assert agent.stop().verdicts == ["unknown"]
    assert mark.read_text().split() == [str(job.pid)]


def test_a_named_driver_must_be_one(agent):
    for file, words in [("/absent", "No such file"), (CLIENT, "not NVIDIA's driver")]:
        result = agent.warden.plain(agent.line("--driver", file))
        assert result.status == 2 and words in result.summary


def test_doctor_proves_the_path_and_pages_nobody(agent):
    agent.start(*TRAIN, "--enforce")
    result = agent.run(agent.line(command="doctor")).succeeded()
    assert f"ok      driver      {agent.warden.driver}: a test load was seen" in result.out
    assert "ok      baseline" in result.out and "FAILED" not in result.out
    assert agent.stop().events == []


def test_doctor_says_how_to_mend(agent, public):
    agent.warden("baseline", "keygen", "key.pem").succeeded()
    flags = ("--driver", CLIENT, "--default-workload", "other")
    result = agent.warden.plain(agent.line(*flags, command="doctor", trust="key.pub"))
    failures = "\n".join(line for line in result.out.splitlines() if line.startswith("FAILED"))
    assert result.status == 1
    for words in ("not NVIDIA's driver", "not signed", "sign it again", "workload other"):
        assert words in failures

    program = public.folder / "cuwarden"
    result = public.plain([program, "doctor", "--state", public.folder], **NOBODY)
    assert result.status == 1 and "run it as root" in result.out and "not tried" in result.out
    line = [program, "agent", "--baselines", ".", "--allow-unsigned"]
    public.plain(line, **NOBODY).refused(2, "CAP_SYS_ADMIN", "run it as root")


def test_the_probes_give_a_job_no_mapping_that_criu_cannot_save(each_driver, tmp_path, cgroup):
    agent = Agent(Warden(tmp_path, each_driver), cgroup).without_baselines()
    code = """
        load_with_each(symbol, sys.argv[2:], sys.argv[1])
        print(open("/proc/self/maps").read())
    """
    try:
        maps = agent.start().run(python(code, GOOD, *LOAD_CALLS)).succeeded().out
        assert len(agent.stop().events) == len(LOAD_CALLS) and "[uprobes]" not in maps
    finally:
        agent.close()


@pytest.mark.parametrize(
    "folder", ["usr/lib/nvidia/tesla", "usr/lib/nvidia/tesla/535.1", "usr/local/glibc/lib"]
)
def test_the_folders_of_bottlerocket_and_talos_are_searched(agent, folder):
    # The agent is process 1 of a namespace whose /usr has nothing else.
    busybox = need(INPUTS / "linux-6.1/bin/busybox", "a static BusyBox")
    script = f"mount -t tmpfs none /usr && {busybox} mkdir -p /{folder}"
    script += f' && {busybox} cp "$1" /{folder} && shift && exec "$@"'
    prefix = ["unshare", "-mpf", "--mount-proc", "sh", "-c", script, "-", agent.warden.driver]
    checked = agent.warden.plain([*prefix, *agent.line(command="doctor", names_driver=False)])
    assert f"/{folder}/libcuda.so.1: a test load was seen" in checked.out, checked


def test_a_host_root_that_cannot_be_opened_and_a_trial_left_out_are_told(agent):
    # With no /proc/1/root, as when a container's profile keeps the agent out of process 1.
    script = 'mount -t tmpfs none /proc/1 && mount -t tmpfs -o ro none /dev/shm && exec "$@"'
    agent.start(*TRAIN, prefix=["unshare", "-m", "sh", "-c", script, "-"])
    assert "cannot be opened" in agent.wait_for_notice("agent", "no_host_root")["reason"]
    assert "the trial of containers was left out" in agent.said
    assert agent.verdict_on(GOOD) == "known"
