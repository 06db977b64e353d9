"""The agent's limits on names and on drivers."""

from harness import BUILD, FOREIGN, python
from runtimes import eventually

TRAIN = ("--default-workload", "train")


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
    code = """
        import shutil
        for number in range(9):
            copy = shutil.copy(sys.argv[1], f"own/libcuda.so.{number}")
            alive.append(ctypes.CDLL(copy))
            print(flush=True)
            input()
    """
    (tmp_path / "own").mkdir()
    in_container = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs own own && exec "$@"', "sh"]
    job = agent.start(*TRAIN, names_driver=False).spawn(
        [*in_container, *python(code, BUILD / "tests/standin/libcuda.so.1")]
    )
    for number in range(1, 9):
        job.stdout.readline()
        agent.wait_for_notice("driver", "probed", number)
        print(file=job.stdin, flush=True)
    eventually(
        lambda: any("8 other drivers" in gap["reason"] for gap in agent.events("uncovered")),
        "the refusal",
    )
    agent.warden.finish(job, "\n").succeeded()
    assert len(agent.notices("driver", "probed")) == 8
