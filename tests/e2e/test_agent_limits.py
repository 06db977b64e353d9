"""The agent's limits on names, on drivers and on time."""

from agents import own_memory
from harness import FOREIGN, GOOD, STANDIN, loading, python
from runtimes import eventually

TRAIN = ("--default-workload", "train")
MEMORY_CAP = 64 << 20
# A FUSE file system whose server never answers.
STALLED_FILE = """
    options = b"fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other" % os.open("/dev/fuse", 2)
    assert ctypes.CDLL(None).mount(b"silent", b"silent", b"fuse", 0, options) == 0
    load(b"silent/k.fatbin", "cuModuleLoad")
    input()
"""


def bring_drivers(agent, count, group="job"):
    """Starts a job that opens copies of a driver in its own mounts, and waits after each."""
    code = """
        import shutil
        for number in range(int(sys.argv[2])):
            copy = shutil.copy(sys.argv[1], f"own/libcuda.so.{number}")
            alive.append(ctypes.CDLL(copy))
            print(flush=True)
            input()
    """
    in_container = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs own own && exec "$@"', "sh"]
    job = python(code, STANDIN, str(count))
    return agent.spawn([*in_container, *job], group=group)


def wait_for_refusal(agent, words):
    eventually(lambda: any(words in gap["reason"] for gap in agent.events("uncovered")), words)


def test_a_long_path_and_a_long_command_are_cut(agent):
    file = agent.warden.write("/".join(["d" * 200] * 8) + "/k.fatbin", FOREIGN.read_bytes())
    code = """
        file = open(sys.argv[1], "rb")
        mapped = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE)
        load(ctypes.addressof(ctypes.c_char.from_buffer(mapped)))
    """
    agent.start(*TRAIN).run(python(code, file, *["word"] * 20_000)).succeeded()
    (event,) = agent.stop().events
    path = event["module"]["path"]
    assert event["verdict"] == "unknown"
    assert path.startswith(".../") and str(file).endswith(path[3:]) and len(path) < 1024 + 256
    explained = agent.warden("explain", event["module"]["digest"], "--state", agent.state)
    assert "client import" in explained.out and "word" not in explained.out


def test_a_cgroups_ninth_driver_is_uncovered(agent, tmp_path):
    (tmp_path / "own").mkdir()
    job = bring_drivers(agent.start(*TRAIN, names_driver=False), 9)
    for number in range(1, 9):
        job.stdout.readline()
        agent.wait_for_notice("driver", "probed", number)
        print(file=job.stdin, flush=True)
    wait_for_refusal(agent, "8 other drivers")
    agent.warden.finish(job, "\n").succeeded()
    assert len(agent.notices("driver", "probed")) == 8


def test_a_machines_257th_driver_is_uncovered(agent, tmp_path):
    (tmp_path / "own").mkdir()
    agent.start(*TRAIN, names_driver=False)
    jobs = [bring_drivers(agent, 8, group=f"job-{number}") for number in range(32)]
    for job in jobs:
        job.stdin.write("\n" * 7)
        job.stdin.flush()
    agent.wait_for_notice("driver", "probed", 256)
    bring_drivers(agent, 1, group="last")
    wait_for_refusal(agent, "256 other drivers")
    assert len(agent.notices("driver", "probed")) == 256
    assert own_memory(agent.process.pid) < MEMORY_CAP


def test_a_file_and_a_parser_that_stall_are_given_up(agent, tmp_path):
    """Both limits are waited for together, which takes a minute."""
    (tmp_path / "silent").mkdir()
    agent.start(*TRAIN)
    with agent.workers_paused():
        stalled = agent.spawn(["unshare", "--mount", *python(STALLED_FILE)], group="file")
        agent.run(loading(FOREIGN), group="parser").succeeded()
        assert agent.verdict_on(GOOD) == "known"
        eventually(lambda: len(agent.events()) == 3, "the time limits", 150)
    agent.warden.finish(stalled, "\n")
    _, file, parser = agent.events()
    assert file["verdict"] == "unreadable" and "does not answer" in file["reason"]
    assert parser["verdict"] == "unreadable" and "too long" in parser["reason"]
    assert own_memory(agent.process.pid) < MEMORY_CAP
    assert agent.verdict_on(FOREIGN) == "unknown"
