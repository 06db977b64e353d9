"""Tenants that pose as CRIU. tests/machine has the real CRIU."""

from harness import GOOD, python

TRAIN = ("--default-workload", "train")
POSING = """
    import ctypes, os
    load(read(sys.argv[1]))
    os.setuid(int(sys.argv[2]))
    for _ in range(int(sys.argv[3])):
        ctypes.CDLL(None).prctl(15, b"criu")
    print(flush=True)
    sys.stdin.read()
"""


def pose(agent, user, times):
    job = agent.spawn(python(POSING, GOOD, str(user), str(times)))
    job.stdout.readline()
    return job


def test_only_a_process_with_crius_privileges_counts_as_restored(agent):
    agent.start(*TRAIN)
    with agent.paused():
        jobs = [pose(agent, 65534, 10_000), pose(agent, 0, 2)]
    agent.wait_for(1, "uncovered")
    [gap] = agent.stop().gaps
    assert gap["process"]["pid"] == jobs[1].pid and "restored" in gap["reason"]


def test_a_flood_that_could_hide_a_restore_is_reported(agent):
    with agent.start(*TRAIN).paused():
        pose(agent, 0, 10_000)
    reasons = [gap["reason"] for gap in agent.wait_for(2, "uncovered")]
    assert any("a restore may have gone unnoticed" in reason for reason in reasons)
