"""A driver that the agent has not met: each load has an event, or its process is `uncovered`."""

import shutil

import pytest
from agents import Agent
from harness import CLIENT, FOR_ANY_DRIVER, FOREIGN, GOOD, INNER_CALLS, LOAD_CALLS, Warden, python

TRAIN = ("--default-workload", "train")
WAIT = "print(flush=True); input()"


@pytest.fixture
def agent(agent):
    agent.warden.insert_card("h100")
    return agent


def new_driver(agent, number=0):
    """Gives the environment in which a job finds a copy of its own."""
    folder = agent.warden.folder / f"driver-{number}"
    folder.mkdir()
    shutil.copy(agent.warden.driver, folder)
    return agent.warden.env | {"LD_LIBRARY_PATH": f"{folder}:{agent.warden.env['LD_LIBRARY_PATH']}"}


def run_ahead_of_the_probes(agent, code):
    """The job gets as far as its first line of output while the agent is stopped."""
    with agent.start(*TRAIN, names_driver=False).paused():
        job = agent.spawn(python(code, FOREIGN))
        job.stdout.readline()
    agent.wait_for_notice("driver", "probed")
    return job


def test_no_quick_program_loads_in_silence(agent):
    agent.start(*TRAIN, names_driver=False)
    pids = []
    for number in range(25):
        # Some end at once, and some stay for longer than the probes take.
        code = f"import time; assert load(read(sys.argv[1])) == 0; time.sleep({number % 5 / 10})"
        command = python(code, GOOD) if number % 2 else [CLIENT, GOOD, "mapped"]
        job = agent.spawn(command, group=f"job-{number}", env=new_driver(agent, number))
        agent.warden.finish(job).succeeded()
        pids.append(job.pid)
    assert {event["process"]["pid"] for event in agent.stop().events} == set(pids)


def test_a_later_load_does_not_clear_an_earlier_one(agent):
    load = "load(read(sys.argv[1]))"
    job = run_ahead_of_the_probes(agent, f"{load}; {WAIT}; {load}")
    (gap,) = agent.wait_for(1)
    agent.warden.finish(job, "\n").succeeded()
    assert (gap["type"], gap["process"]["pid"]) == ("uncovered", job.pid)
    assert "set up the driver before the probes" in gap["reason"]
    assert agent.stop().verdicts == ["unknown"]


def test_a_fork_that_loaded_and_ended_is_not_missed(agent):
    code = f"""
        ctypes.CDLL("libcuda.so.1")
        if os.fork() == 0:
            os._exit(load(read(sys.argv[1])))
        assert os.wait()[1] == 0
        {WAIT}
    """
    job = run_ahead_of_the_probes(agent, code)
    (gap,) = agent.wait_for(1)
    agent.warden.finish(job, "\n").succeeded()
    assert gap["type"] == "uncovered" and "that it forked" in gap["reason"]


def test_late_probes_do_no_harm_before_the_driver_is_set_up(agent):
    code = f"""
        import subprocess, threading, time
        ctypes.CDLL("libcuda.so.1")
        threading.Thread(target=time.sleep, args=[0.3]).start()
        subprocess.run(["sleep", "0.3"])
        {WAIT}
        time.sleep(1)
        load(read(sys.argv[1]))
    """
    agent.warden.finish(run_ahead_of_the_probes(agent, code), "\n").succeeded()
    seen = agent.stop()
    assert (seen.gaps, seen.verdicts) == ([], ["unknown"])


def test_each_load_call_and_inner_function_is_seen_once(tmp_path, each_driver, cgroup):
    agent = Agent(Warden(tmp_path, each_driver, "h100"), cgroup)
    agent.allow("train", FOR_ANY_DRIVER)
    code = (
        f"load_with_each(symbol, {LOAD_CALLS}, sys.argv[1]); load_by_inner_functions(sys.argv[1])"
    )
    try:
        assert agent.start(*TRAIN).run(python(code, FOR_ANY_DRIVER)).answers == [0] * 13
        seen = agent.stop()
    finally:
        agent.close()
    assert [event.get("api") for event in seen.events] == LOAD_CALLS + INNER_CALLS
    assert seen.verdicts == ["known"] * 13
