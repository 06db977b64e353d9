"""What the eBPF sensor makes of each kind of load, on NVIDIA's driver library."""

import os
import struct
import sys
import time

import pytest
from agents import Agent, inside
from harness import (
    FIXTURES,
    FOREIGN,
    GOOD,
    LOAD_CALLS,
    Warden,
    digest_of,
    loading,
    python,
)
from runtimes import eventually

TRAIN = ("--default-workload", "train")
CUBIN = FIXTURES / "sm_90.cubin"
PTX = FIXTURES / "sm_90.ptx"


@pytest.mark.parametrize("links", ["multi", "perf"])
def test_every_load_call_is_seen(tmp_path, each_driver, cgroup, links):
    agent = Agent(Warden(tmp_path, each_driver), cgroup)
    if links == "perf":
        agent.warden.env["CUWARDEN_PERF_UPROBES"] = "1"
    agent.allow("train", GOOD)
    code = f"""
        load_with_each(symbol, {LOAD_CALLS}, sys.argv[1])
        table, fatbin = export_table(), place(read(sys.argv[1]))
        call(table[1], handle(), wrapper(fatbin))
        call(table[6], handle(), wrapper(fatbin))
        call(table[8], fatbin, handle())
    """
    try:
        agent.start(*TRAIN).run(python(code, GOOD)).succeeded()
        seen = agent.stop()
    finally:
        agent.close()
    tables = [f"cuGetExportTable[{slot}]" for slot in (1, 6, 8)]
    assert [event["api"] for event in seen.events] == LOAD_CALLS + tables
    assert seen.verdicts == ["known"] * 9


def test_an_event_has_every_field(agent):
    agent.start(*TRAIN)
    job = agent.spawn(loading(GOOD, FOREIGN))
    agent.warden.finish(job).succeeded()
    known, foreign = agent.stop().events
    assert known["module"] == {
        "digest": digest_of(GOOD),
        "format": "fatbin",
        "size": GOOD.stat().st_size,
        "origin": "memory",
    }
    assert known["process"]["pid"] == job.pid
    assert os.path.samefile(known["process"]["exe"], sys.executable)
    assert known["process"]["start_time"] <= known["time"]
    assert "container" not in known and "libffi" in known["caller"]
    assert (known["workload"], known["action"]) == ("train", "allowed")
    assert known["baseline"] == digest_of(agent.baselines / "train.baseline")
    assert (foreign["verdict"], foreign["load_id"]) == ("unknown", known["load_id"] + 1)
    assert [event["seq"] for event in agent.all_events()][-2:] == [known["seq"], known["seq"] + 1]
    assert "unknown: it is not in the baseline" in agent.said and foreign["alert"] == 1


def test_it_agrees_with_the_sensor_of_run(agent):
    """Both sensors get the same odd inputs."""
    code = """
        fatbin, cubin, ptx = (read(name) for name in sys.argv[1:])
        long_ptx = ptx + b"// filler\\n" * 60000
        for module in (fatbin, cubin, ptx, long_ptx, b"", b"abc", b"\\x7fTileIR\\0"):
            load(module)
        load(b"\\x7fELF" + bytes(99))
        for module in (fatbin, cubin, ptx + b"\\0", long_ptx + b"\\0", b"\\0", b"a\\0"):
            load(before_a_hole(module))
            load(before_a_hole(module[:-1]))
        load(None)
        load(8)
        load(fatbin[:8] + struct.pack("<Q", 1 << 40) + fatbin[16:])
        load(wrapper(place(fatbin), [place(cubin), place(ptx)]))
        load(wrapper(wrapper(place(fatbin))))
        load(struct.pack("<IIQQ", WRAPPER_MAGIC, 3, 0, 0))
        for path in (None, b"/absent", b"/dev/null", sys.argv[2].encode(), sys.argv[3].encode()):
            load(path, "cuModuleLoad")
    """
    workload = python(code, GOOD, CUBIN, PTX)
    agent.warden.baseline = agent.baselines / "train.baseline"
    inside = agent.warden.run(workload).succeeded()
    agent.start(*TRAIN).run(workload).succeeded()

    def facts(outcome):
        return [
            (e["load_id"], e["verdict"], e["reason"], e["module"].get("digest"))
            + (e["module"]["format"], e["module"]["size"])
            for e in outcome.events
        ]

    assert len(inside.events) == 33
    assert facts(agent.stop()) == facts(inside)


def test_a_process_that_wipes_its_buffer_and_exits_is_judged(agent):
    code = """
        address = symbol("cuModuleLoadData")
        os.environ.clear()
        for name in sys.argv[1:]:
            module = read(name)
            buffer = place(module)
            call(address, handle(), buffer)
            ctypes.memset(buffer, 0, len(module))
        os._exit(0)
    """
    agent.start(*TRAIN).run(python(code, GOOD, FOREIGN)).succeeded()
    seen = agent.stop()
    assert seen.verdicts == ["known", "unknown"]
    assert seen.loads[1]["module"]["digest"] == digest_of(FOREIGN)


@pytest.fixture
def big_ptx(agent):
    text = PTX.read_bytes() + b"// filler\n" * 100000
    agent.allow("train", agent.warden.write("big.ptx", text), GOOD, name="big")
    path = agent.warden.write("mapped.ptx", text + b"\0")
    time.sleep(0.15)
    return path


def many_times_over(fatbin, times):
    body = fatbin.read_bytes()[16:] * times
    return fatbin.read_bytes()[:8] + struct.pack("<Q", len(body)) + body


@pytest.fixture
def big_fatbin(agent):
    """It has middle pages."""
    path = agent.warden.write("big.fatbin", many_times_over(GOOD, 200))
    agent.allow("train", path, name="big")
    time.sleep(0.15)
    return path


@pytest.mark.parametrize("module", ["big_fatbin", "big_ptx"])
def test_a_patch_in_a_middle_page_is_seen(agent, module, request):
    path = request.getfixturevalue(module)
    code = """
        start = map_file(sys.argv[1])
        load(start)
        load(start)
        patch(start + 300000)
        load(start)
        load(map_file(sys.argv[1]))
    """
    agent.start(*TRAIN).run(python(code, path)).succeeded()
    content = bytearray(
        path.read_bytes().removesuffix(b"\0") if module == "big_ptx" else path.read_bytes()
    )
    whole = digest_of(bytes(content))
    content[300000] ^= 1
    modules = [event["module"] for event in agent.stop().events]
    assert [module["digest"] for module in modules] == [
        whole,
        whole,
        digest_of(bytes(content)),
        whole,
    ]
    assert {(module["origin"], module["path"]) for module in modules} == {("mapping", str(path))}


def test_a_repeat_of_a_mapped_module_is_not_copied(agent, big_fatbin):
    code = "start = map_file(sys.argv[1])\nfor _ in range(200): load(start)"
    agent.start(*TRAIN, config={"ring_buffer": "8MiB"})
    # A stopped agent frees nothing, so only one copy can fit, and it cannot turn to the file.
    with agent.paused():
        agent.run(python(code, big_fatbin)).succeeded()
        big_fatbin.unlink()
    seen = agent.stop()
    assert seen.gaps == [] and seen.verdicts == ["known"] * 200


@pytest.mark.parametrize("fate", ["kept", "rewritten", "replaced", "deleted"])
def test_what_the_ring_has_no_room_for_is_read_from_its_unchanged_file(agent, big_fatbin, fate):
    good = big_fatbin.read_bytes()
    count = (16 << 20) // len(good)
    foreign = many_times_over(FOREIGN, 2 + len(good) // FOREIGN.stat().st_size)
    library = agent.warden.write("library", good * count + foreign)
    time.sleep(0.15)
    code = f"""
        start = map_file(sys.argv[1])
        for index in range({count + 1}):
            load(start + index * {len(good)})
    """
    with agent.start(*TRAIN, config={"ring_buffer": "8MiB"}).paused():
        agent.run(python(code, library)).succeeded()
        if fate in ("replaced", "deleted"):
            library.unlink()
        if fate in ("rewritten", "replaced"):
            library.write_bytes(good * (count + 1))
    seen = agent.stop()
    if fate == "kept":
        assert seen.gaps == [] and seen.verdicts == ["known"] * count + ["unknown"]
    else:
        assert {gap["type"] for gap in seen.gaps} == {"lost"}
        assert seen.verdicts == ["known"] * ((4 << 20) // len(good))
        assert len(seen.loads) + sum(gap["count"] for gap in seen.gaps) == count + 1


def test_a_module_waits_in_its_file_after_its_mounts_last_process(agent, big_fatbin):
    folder = agent.warden.folder / "private"
    folder.mkdir()
    mount = ["unshare", "-m", "sh", "-c", 'mount --bind . "$0" && exec "$@"', folder]
    code = """
        load(read(sys.argv[1]))
        input()
        load(read(sys.argv[2]))
        load(map_file(sys.argv[3]))
    """
    assert big_fatbin.stat().st_size > 2 << 20, "more than half of the ring is never copied"
    with agent.start(*TRAIN, config={"ring_buffer": "4MiB"}).workers_paused():
        job = agent.spawn([*mount, *python(code, GOOD, FOREIGN, folder / big_fatbin.name)])
        agent.wait_for(1)
        agent.warden.finish(job, "\n").succeeded()
        time.sleep(4)  # Mounts that nothing needs are let go within two seconds.
    seen = agent.stop()
    assert seen.gaps == [] and seen.verdicts == ["known", "unknown", "known"]


@pytest.mark.parametrize("kind", ["file", "shared", "memfd", "tmpfs"])
def test_a_backing_file_that_changes_is_read_again(agent, kind):
    code = """
        import tempfile, time
        kind, good, foreign = sys.argv[1], read(sys.argv[2]), read(sys.argv[3])
        folder = "/dev/shm" if kind == "tmpfs" else "."
        with tempfile.TemporaryDirectory(dir=folder) as folder:
            path = f"/proc/self/fd/{os.memfd_create('m')}" if kind == "memfd" else folder + "/m"
            with open(path, "wb") as file:
                file.write(good.ljust(1 << 20, b"\\0"))
            start = map_file(path)
            if kind != "file":
                with open(path, "r+b") as file:
                    writer = mmap.mmap(file.fileno(), 0)
                writer[:] = writer[:]
            time.sleep(0.15)
            load(start)
            load(start)
            if kind == "file":
                with open(path, "r+b") as file:
                    file.write(foreign)
                time.sleep(0.15)
            else:
                writer[: len(foreign)] = foreign
            load(start)
    """
    agent.start(*TRAIN).run(python(code, kind, GOOD, FOREIGN)).succeeded()
    seen = agent.stop()
    assert seen.verdicts == ["known", "known", "unknown"]
    assert seen.loads[0]["module"]["origin"] == ("memory" if kind == "memfd" else "mapping")


def test_pages_that_are_not_resident_are_read(agent, big_fatbin):
    code = """
        with open(sys.argv[1], "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        load(map_file(sys.argv[1]))
    """
    agent.start(*TRAIN).run(python(code, big_fatbin)).succeeded()
    assert agent.stop().verdicts == ["known"]


def test_a_path_means_what_it_means_to_the_caller(agent):
    folder = agent.warden.write_tree("modules", {"m.fatbin": GOOD.read_bytes()})
    code = """
        os.chdir("modules")
        load(b"m.fatbin", "cuModuleLoad")
        input()
        assert os.system(f"mount -t tmpfs none {os.getcwd()}") == 0
        with open(os.getcwd() + "/m.fatbin", "wb") as file:
            file.write(read(sys.argv[1]))
        load(os.getcwd().encode() + b"/m.fatbin", "cuModuleLoad")
        descriptor = os.open(sys.argv[2], os.O_RDONLY)
        load(b"/proc/self/fd/%d" % descriptor, "cuModuleLoad")
        sys.stdin.read()
    """
    job = agent.start(*TRAIN).spawn(["unshare", "-m", *python(code, FOREIGN, GOOD)])
    agent.wait_for(1)
    print(file=job.stdin, flush=True)
    first, second, third = agent.wait_for(3)
    agent.warden.finish(job).succeeded()
    assert [event["verdict"] for event in (first, second, third)] == ["known", "unknown", "known"]
    assert first["module"]["path"] == second["module"]["path"] == str(folder / "m.fatbin")


def test_a_file_that_is_gone_or_newer_than_the_call_is_unreadable(agent):
    code = """
        import shutil, time
        for name in ("kept", "gone", "swapped"):
            shutil.copy(sys.argv[2 if name == "swapped" else 1], name)
            load(name.encode(), "cuModuleLoad")
        time.sleep(0.05)
        os.unlink("gone")
        shutil.copy(sys.argv[1], "swapped")
        os.mkfifo("fifo")
        load(b"fifo", "cuModuleLoad")
        load(b"/proc/version", "cuModuleLoad")
    """
    with agent.start(*TRAIN).paused():
        agent.run(python(code, GOOD, FOREIGN)).succeeded()
    seen = agent.stop()
    assert seen.verdicts == ["known"] + ["unreadable"] * 4
    reasons = [event["reason"] for event in seen.loads[1:]]
    assert "No such file" in reasons[0] and "changed after the call" in reasons[1]
    assert reasons[2:] == ["it is not a regular file"] * 2


def test_a_descriptor_that_is_reused_does_not_pass_for_the_new_file(agent):
    code = """
        for make in (lambda: os.open(sys.argv[1], os.O_RDONLY), lambda: os.memfd_create("m")):
            descriptor = make()
            if os.fstat(descriptor).st_size == 0:
                os.write(descriptor, read(sys.argv[1]))
            load(b"/proc/self/fd/%d" % descriptor, "cuModuleLoad")
            os.dup2(os.open(sys.argv[2], os.O_RDONLY), descriptor)
        print(flush=True)
        sys.stdin.read()
    """
    with agent.start(*TRAIN).paused():
        job = agent.spawn(python(code, FOREIGN, GOOD))
        job.stdout.readline()
    assert [event["verdict"] for event in agent.wait_for(2)] == ["unknown", "unreadable"]
    agent.warden.finish(job).succeeded()


@pytest.mark.parametrize("survivor", ["parent", "neighbour"])
def test_a_file_is_found_after_its_process_has_left_a_running_container(agent, survivor):
    brief = python("load(sys.argv[1].encode(), 'cuModuleLoad')", GOOD)
    own_mounts = ["unshare", "--mount", "sh", "-c", '"$@"; echo; cat', "sh"]
    with agent.start(*TRAIN).paused():
        child = inside(agent.cgroup / "child", brief) if survivor == "parent" else []
        container = agent.spawn([*own_mounts, *child])
        container.stdout.readline()
        if survivor == "neighbour":
            enter = ["nsenter", f"--target={container.pid}", "--mount", "--wd"]
            agent.run([*enter, *brief]).succeeded()
    assert [event["verdict"] for event in agent.wait_for(1)] == ["known"]
    agent.warden.finish(container).succeeded()


def test_a_file_is_opened_before_its_turn(agent):
    path = agent.warden.write("brief.fatbin", GOOD.read_bytes())
    code = "load(read(sys.argv[1])); load(sys.argv[2].encode(), 'cuModuleLoad')"
    with agent.start(*TRAIN).workers_paused():
        agent.run(python(code, FOREIGN, path)).succeeded()
        eventually(lambda: str(path) in agent.descriptors(), "the file to be opened")
        path.unlink()
    assert agent.stop().verdicts == ["unknown", "known"]


def test_a_job_that_is_cancelled_during_a_load_is_no_finding(agent):
    # Its second page never comes, so the call waits in the probe.
    code = """
        import fcntl
        area = mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE)
        area[:16] = read(sys.argv[1])[:8] + struct.pack("<Q", len(area) - 16)
        area[-1] = 1
        start = ctypes.addressof(ctypes.c_char.from_buffer(area))
        faults = ctypes.CDLL(None).syscall(323, 0)
        fcntl.ioctl(faults, 0xC018AA3F, struct.pack("<3Q", 0xAA, 0, 0))
        fcntl.ioctl(faults, 0xC020AA00, struct.pack("<4Q", start, len(area), 1, 0))
        load(start)
    """
    job = agent.start(*TRAIN).spawn(python(code, GOOD))
    eventually(lambda: agent.metrics()["cuwarden_ring_waiting_bytes"] > 1 << 20, "the load")
    assert agent.verdict_on(GOOD) == "known"
    assert agent.verdict_on(FOREIGN) == "unknown"
    assert job.poll() is None
    job.terminate()
    job.communicate()
    seen = agent.stop()
    assert seen.gaps == [] and seen.verdicts == ["known", "unknown"]


def test_threads_that_load_while_others_map_are_all_judged(agent, big_fatbin):
    code = """
        import threading
        start, done = map_file(sys.argv[1]), threading.Event()
        def churn():
            while not done.is_set():
                mmap.mmap(-1, 1 << 20).close()
        def work():
            for _ in range(500):
                load(start)
        threads = [threading.Thread(target=job) for job in [work] * 4 + [churn] * 2]
        for thread in threads:
            thread.start()
        for thread in threads[:4]:
            thread.join()
        done.set()
    """
    agent.start(*TRAIN).run(python(code, big_fatbin)).succeeded()
    seen = agent.stop()
    assert seen.gaps == [] and seen.verdicts == ["known"] * 2000
    assert {event["module"]["origin"] for event in seen.loads} == {"mapping"}


def test_the_origin_is_found_while_a_thread_that_maps_waits_for_a_processor(agent, big_fatbin):
    code = """
        import hashlib, os, threading
        POPULATE_WRITE = 23
        start, done = map_file(sys.argv[1]), threading.Event()
        pages = mmap.mmap(-1, 16 << 20, flags=mmap.MAP_PRIVATE)
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)))
        processors, madvise = sorted(os.sched_getaffinity(0)), ctypes.CDLL(None).madvise
        def spin():
            os.sched_setaffinity(0, processors[:1])
            while not done.is_set():
                hashlib.sha256(bytes(50 << 20))
        def churn():
            os.sched_setaffinity(0, processors[:1])
            os.nice(19)
            while not done.wait(0.001):
                mmap.mmap(-1, 1 << 20).close()
        for job in [spin, churn] * 2:
            threading.Thread(target=job).start()
        os.sched_setaffinity(0, processors[-1:])
        for _ in range(400):
            # These hold the address space's lock long enough for a writer to queue.
            for advice in POPULATE_WRITE, mmap.MADV_DONTNEED:
                madvise(address, ctypes.c_size_t(len(pages)), advice)
            load(start)
        done.set()
    """
    agent.start(*TRAIN).run(python(code, big_fatbin)).succeeded()
    assert [event["module"].get("origin") for event in agent.stop().loads] == ["mapping"] * 400


def test_processes_outside_the_cgroup_are_left_alone(agent):
    agent.start(*TRAIN, "--enforce")
    agent.warden.plain(loading(FOREIGN)).succeeded()
    assert agent.stop().events == []
