"""Many ranks that start together lose no load, and a load that is lost says why."""

import os
import random
import struct
import time

import pytest
from harness import GOOD, digest_of, python
from runtimes import eventually

TRAIN = ("--default-workload", "train")
DEFAULT_RING = {"ring_buffer": "512MiB"}
NCCL_MODULE_SIZE = 78_000_000


def padded(warden, name, size):
    """A fatbin's header, and then bytes that are the same for each size."""
    filler = random.Random(size).randbytes(min(size - 16, 1 << 20))
    path = warden.write(name, GOOD.read_bytes()[:8] + struct.pack("<Q", size - 16) + filler)
    os.truncate(path, size)
    return path


def start_together(agent, groups, prepare, *arguments):
    code = f"""
        cuda()
        modules, api = {prepare}
        print(flush=True)
        input()
        for module in modules:
            load(module, api)
    """
    agent.start(*TRAIN, config=DEFAULT_RING)
    ranks = [agent.spawn(python(code, *arguments), group) for group in groups]
    for rank in ranks:
        rank.stdout.readline()
    # No machine is busier than one on which the agent does not run at all.
    with agent.paused():
        for rank in ranks:
            print(file=rank.stdin, flush=True)
        for rank in ranks:
            agent.warden.finish(rank).succeeded()
    eventually(lambda: agent.metrics()["cuwarden_ring_waiting_bytes"] == 0, "the backlog", 200)
    return ranks


def test_sixteen_ranks_in_their_own_cgroups_load_nccl(agent, cuda_library):
    nccl = cuda_library("nccl")
    agent.allow("train", nccl)
    groups = [f"rank-{number}" for number in range(16)]
    prepare = "registered_wrappers(sys.argv[1]), 'cuLibraryLoadData'"
    ranks = start_together(agent, groups, prepare, nccl)
    seen = agent.stop()
    assert seen.gaps == [] and set(seen.verdicts) == {"known"}
    assert {event["process"]["pid"] for event in seen.loads} == {rank.pid for rank in ranks}


@pytest.mark.parametrize("origin", ["heap", "path"])
def test_eight_ranks_load_a_module_as_large_as_nccls(agent, origin):
    body = GOOD.read_bytes()[16:]
    body *= NCCL_MODULE_SIZE // len(body)
    module = agent.warden.write(
        "large", GOOD.read_bytes()[:8] + struct.pack("<Q", len(body)) + body
    )
    agent.allow("train", module)
    prepare = {
        "heap": "[read(sys.argv[1])], 'cuLibraryLoadData'",
        "path": "[sys.argv[1].encode()], 'cuLibraryLoadFromFile'",
    }[origin]
    groups = ["job"] * 8 if origin == "heap" else [f"rank-{number}" for number in range(8)]
    start_together(agent, groups, prepare, module)
    seen = agent.stop()
    assert seen.gaps == [] and seen.verdicts == ["known"] * 8


def test_modules_in_files_leave_room_for_those_that_are_freed(agent):
    # PyTorch loads 600 MB from its files, and then cuBLASLt 66 MB that it has unpacked. Those and
    # the default ring are 16 times smaller here.
    in_files = [padded(agent.warden, f"file-{n}", 1_000_000 + n) for n in range(600 // 16)]
    unpacked = [padded(agent.warden, f"unpacked-{n}", 66_000_000 // 16 // 8 + n) for n in range(8)]
    time.sleep(0.15)
    code = """
        for name in sys.argv[1:]:
            load(map_file(name) if "file-" in os.path.basename(name) else read(name))
    """
    with agent.start(config={"ring_buffer": f"{512 // 16}MiB"}).paused():
        agent.run(python(code, *in_files, *unpacked)).succeeded()
    events = agent.wait_for(len(in_files + unpacked))
    # The parser has had the bytes of each, since it finds fault with them.
    assert {event["type"] for event in events} == {"undeclared"}
    assert not [event for event in events if "were gone" in event["not_examined"]]


def test_a_module_with_no_room_is_hashed_in_the_call(agent):
    # Around the ends of SHA-256's blocks and padding, and of what the probes read at a time.
    sizes = [(600 << 10) + extra for extra in (0, 1, 55, 56, 63, 64, 2039, 2040, 2047)]
    files = [padded(agent.warden, str(size), size) for size in sizes]
    code = "alive += map(read, sys.argv[1:])\nfor module in alive: load(module)\nprint(flush=True)"
    with agent.start(*TRAIN, config={"ring_buffer": "2MiB"}).paused():
        job = agent.spawn(python(code + "\ninput()", files[0], *files))
        job.stdout.readline()
    assert agent.wait_for(2) and not agent.events("lost")
    modules = [event["module"] for event in agent.wait_for(1 + len(files))[1:]]
    agent.warden.finish(job, "\n").succeeded()
    assert [module["digest"] for module in modules] == [digest_of(file) for file in files]
    assert [(module["size"], module["format"]) for module in modules] == [
        (size, "fatbin") for size in sizes
    ]


def test_each_cause_of_a_loss_has_its_own_message(agent):
    large, vast = padded(agent.warden, "large", 1200 << 10), padded(agent.warden, "vast", 2 << 20)
    pair = [padded(agent.warden, str(size), size << 10) for size in (600, 601)]
    time.sleep(0.15)
    jobs = {
        "larger than two thirds": python("load(read(sys.argv[1]))", vast),
        "changed or deleted": python("load(map_file(sys.argv[1])); os.unlink(sys.argv[1])", large),
        "freed": python("for name in sys.argv[1:]: load(read(name))", *pair),
        "was full": python("for _ in range(1000): load(b'text')"),
    }
    with agent.start(*TRAIN, config={"ring_buffer": "2MiB"}).paused():
        pids = {}
        for number, (words, command) in enumerate(jobs.items()):
            job = agent.spawn(command, f"job-{number}")
            agent.warden.finish(job).succeeded()
            pids[job.pid] = words
    gaps = agent.stop().gaps
    assert sorted(gap["process"]["pid"] for gap in gaps) == sorted(pids)
    for gap in gaps:
        assert [words for words in jobs if words in gap["reason"]] == [pids[gap["process"]["pid"]]]


def test_a_process_whose_first_module_is_overtaken_keeps_its_mounts(agent):
    # It takes its own mounts after it has the driver, and its first module waits for a page.
    code = """
        import fcntl, threading
        cuda()
        input()
        libc = ctypes.CDLL(None)
        assert libc.unshare(0x20000) == 0
        assert os.system("mount --make-rprivate / && mkdir own && mount --bind . own") == 0
        area = mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(area))
        faults = libc.syscall(323, 0)
        fcntl.ioctl(faults, 0xC018AA3F, struct.pack("<3Q", 0xAA, 0, 0))
        fcntl.ioctl(faults, 0xC020AA00, struct.pack("<4Q", start, len(area), 1, 0))
        (first := threading.Thread(target=load, args=[start])).start()
        os.read(faults, 32)
        print(flush=True)
        input()
        content = place(read(sys.argv[1]).ljust(len(area), b"\\0"))
        fcntl.ioctl(faults, 0xC028AA03, struct.pack("<5Q", start, content, len(area), 0, 0))
        first.join()
        input()
        load(b"own/k.fatbin", "cuModuleLoad")
    """
    agent.warden.write("k.fatbin", GOOD.read_bytes())
    job = agent.start(*TRAIN).spawn(python(code, GOOD))
    assert agent.verdict_on(GOOD) == "known"
    print(file=job.stdin, flush=True)
    job.stdout.readline()
    assert agent.verdict_on(GOOD) == "known"
    print(file=job.stdin, flush=True)
    mounts = os.readlink(f"/proc/{job.pid}/ns/mnt")
    eventually(lambda: mounts in agent.descriptors(), "the agent to hold its mounts", 10)
    with agent.paused():
        agent.warden.finish(job, "\n").succeeded()
    assert agent.stop().verdicts == ["known"] * 4
