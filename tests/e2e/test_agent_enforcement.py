"""Who is killed, and who is not."""

import signal

from agents import is_running
from harness import FOREIGN, GOOD, loading, python
from runtimes import eventually

TRAIN = ("--default-workload", "train")
LOAD_AND_WAIT = "load(read(sys.argv[1])); print(flush=True); sys.stdin.read()"


def loaded(agent, file, group="job"):
    job = agent.spawn(python(LOAD_AND_WAIT, file), group=group)
    job.stdout.readline()
    return job


def test_the_offender_dies_and_its_neighbours_do_not(agent):
    agent.allow("lenient", GOOD)
    rules = [{"cgroup": "/*/lenient", "workload": "lenient"}]
    agent.start(*TRAIN, config={"enforce": ["train"], "rules": rules})
    neighbours = [loaded(agent, GOOD), loaded(agent, FOREIGN, "lenient")]
    offender = loaded(agent, FOREIGN)
    assert offender.wait(60) == -signal.SIGKILL
    actions = {event["process"]["pid"]: event["action"] for event in agent.stop().events}
    assert actions == {offender.pid: "killed", **{job.pid: "allowed" for job in neighbours}}
    for job in neighbours:
        agent.warden.finish(job).succeeded()


def test_undeclared_is_killed_only_where_the_operator_says(agent):
    agent.start("--enforce", config={"rules": [{"cgroup": "/*/strict", "kill_undeclared": True}]})
    spared, doomed = loaded(agent, GOOD), loaded(agent, GOOD, "strict")
    assert doomed.wait(60) == -signal.SIGKILL
    events = {event["process"]["pid"]: event for event in agent.stop().events}
    assert {event["type"] for event in events.values()} == {"undeclared"}
    assert (events[spared.pid]["action"], events[doomed.pid]["action"]) == ("allowed", "killed")
    agent.warden.finish(spared).succeeded()


def test_a_process_that_reuses_the_pid_is_spared(agent):
    with agent.start(*TRAIN, "--enforce").paused():
        offender = agent.spawn(loading(FOREIGN))
        agent.warden.finish(offender).succeeded()
        code = """
            # clone3 with set_tid asks for one pid, and leaves the machine's counter alone.
            wanted = ctypes.c_int(int(sys.argv[1]))
            arguments = struct.pack("<11Q", 0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(wanted), 1, 0)
            child = ctypes.PyDLL(None).syscall(435, arguments, len(arguments))
            if child == 0:
                os.execvp("cat", ["cat"])
            print(child, flush=True)
            print(os.waitpid(child, 0)[1])
        """
        heir = agent.spawn(python(code, str(offender.pid)))
        assert int(heir.stdout.readline()) == offender.pid
    (event,) = agent.stop().events
    assert (event["verdict"], event["action"]) == ("unknown", "allowed")
    assert agent.warden.finish(heir).succeeded().answers == [0]


def test_jobs_go_on_after_the_agent_is_killed(agent):
    code = """
        import select
        module, answers = read(sys.argv[1]), set()
        while not select.select([0], [], [], 0.0001)[0]:
            answers.add(load(module))
        print(len(answers | {load(module)}))
    """
    job = agent.start(*TRAIN, "--enforce").spawn(python(code, GOOD))
    agent.wait_for(100)
    workers = agent.workers()
    agent.process.kill()
    agent.process.wait()
    assert agent.run(loading(FOREIGN)).status == 0
    assert agent.warden.finish(job, "\n").succeeded().answers == [1]
    eventually(lambda: not any(map(is_running, workers)), "its workers to end")
