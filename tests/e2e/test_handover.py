"""One agent follows another: with no gap, or with one alert for the outage."""

import os
import signal
from datetime import datetime
from pathlib import Path

import pytest
from agents import Agent
from cluster import ApiServer
from harness import FOREIGN, GOOD, holding, loading, python
from runtimes import cgroup_path, eventually
from servers import free_address

TRAIN = ("--default-workload", "train")
# Each module is another, so that a missing load shows.
STREAM = """
    import select
    cuda()
    count = 0
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        count += 1
        load(read(sys.argv[1]) + b"// " + b"x" * count + b"\\0")
        if count == 1:
            print(flush=True)
    print(count)
"""


@pytest.fixture
def second(agent):
    other = Agent(agent.warden, agent.cgroup)
    other.log = agent.log.with_name("second.log")
    yield other
    other.close()


def holding_job(agent, **options):
    job = agent.spawn(holding(GOOD), **options)
    job.stdout.readline()
    return job


def test_no_load_falls_between_two_agents(agent, second):
    module = agent.warden.write("k.ptx", ".version 8.0\n.target sm_90\n.entry k() { ret; }\n")
    job = agent.start(*TRAIN).spawn(python(STREAM, module))
    job.stdout.readline()
    second.start(*TRAIN, "--take-over")
    agent.wait_for_notice("agent", "handed_over")
    with pytest.raises(OSError, match="503"):
        eventually(lambda: not agent.get("/readyz"), "the old agent to step back")
    agent.stop()
    count = int(agent.warden.finish(job, "\n").out)
    seen = second.stop()
    assert seen.gaps == [] and len({event["run_id"] for event in seen.loads}) == 2
    assert len({event["module"]["size"] for event in seen.loads}) == count


def test_a_revocation_reaches_what_the_first_agent_saw(agent, second):
    job = holding_job(agent.start(*TRAIN))
    second.start(*TRAIN, "--take-over", "--enforce")
    agent.warden("baseline", "revoke", agent.baselines / "train.baseline", GOOD, "--reason", "bad")
    assert job.wait(60) == -signal.SIGKILL


def test_sigusr2_starts_the_successor_which_gets_the_port(agent):
    agent.start(*TRAIN, "--listen", free_address())
    job, workers = holding_job(agent), set(agent.workers())
    agent.wait_for(1)
    agent.process.send_signal(signal.SIGUSR2)

    def successor():
        new = set(agent.workers()) - workers
        return next((p for p in new if "take-over" in Path(f"/proc/{p}/cmdline").read_text()), None)

    handle = os.pidfd_open(eventually(successor, "the new agent"))
    try:
        assert agent.process.wait(60) == 0
        agent.wait_for_notice("agent", "listening", 2)
        assert agent.get("/readyz") == "ok\n" and agent.verdict_on(FOREIGN) == "unknown"
        assert agent.events("uncovered") == [] and job.poll() is None
    finally:
        signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)


def test_without_the_flag_both_go_on(agent, second):
    agent.start(*TRAIN)
    second.start(*TRAIN).run(loading(GOOD)).succeeded()
    assert len({event["run_id"] for event in agent.wait_for(2)}) == 2
    assert "both will report" in second.said and "both will report" not in agent.said


def test_with_nobody_to_relieve_it_says_so(agent):
    assert "no agent to relieve" in agent.start(*TRAIN, "--take-over").said


def test_a_successor_that_cannot_list_the_pods_relieves_nobody(agent, second):
    agent.start(*TRAIN)
    token = agent.warden.write("token", "a")
    cluster = {"server": f"https://{free_address()}", "node_name": "a", "token_file": str(token)}
    cluster["ca_file"] = str(ApiServer(agent.warden.folder, None).ca_file)
    line = second.line(*TRAIN, "--take-over", config={"kubernetes": cluster})
    refused = agent.warden.plain(line)
    assert refused.status == 2 and "not relieved: the node's pods cannot be listed" in refused.err
    assert agent.notices("agent", "handed_over") == [] and agent.verdict_on(GOOD) == "known"


def test_an_agent_with_no_socket_for_a_successor_says_so(agent):
    agent.start(*TRAIN).stop()
    [socket] = agent.state.glob("handover*")
    socket.unlink()
    socket.mkdir()
    assert (
        "will leave a gap" in agent.start(*TRAIN).wait_for_notice("agent", "no_handover")["reason"]
    )


def test_an_agent_that_hangs_cannot_hand_over(agent, second):
    holding_job(agent.start(*TRAIN))
    with agent.paused():
        second.start(*TRAIN, "--take-over")
        [gap] = second.wait_for(1, "uncovered")
    assert "outage" in gap


def test_an_outage_is_one_alert_with_its_times_and_jobs(agent):
    lasting, ending = holding_job(agent.start(*TRAIN)), holding_job(agent, group="other")
    agent.wait_for(2)
    before = datetime.now().astimezone()
    agent.stop()
    ending.communicate("")
    late = holding_job(agent)
    agent.start(*TRAIN)
    after = datetime.now().astimezone()
    gaps = agent.stop().gaps
    [alert] = agent.alerts()
    pids = {lasting.pid, ending.pid, late.pid}
    assert {gap["process"]["pid"] for gap in gaps} == {p["pid"] for p in alert["processes"]} == pids
    times = gaps[0]["outage"]
    start, end = (datetime.fromisoformat(times[name]) for name in ("start", "end"))
    # File times are coarse.
    assert before.timestamp() - 0.02 <= start.timestamp() and start < end <= after
    assert f"from {times['start']} to {times['end']}" in alert["reason"]
    assert "crashed" not in alert["reason"]
    assert all(str(pid) in agent.ask("explain", alert["id"]).out for pid in pids)


def test_a_quick_restart_of_an_idle_node_is_a_notice_and_a_crash_an_alert(agent):
    agent.start(*TRAIN).stop()
    assert agent.start(*TRAIN).notices("agent", "outage") and agent.alerts() == []
    agent.close()
    [gap] = agent.start(*TRAIN).stop().gaps
    assert "process" not in gap and [alert["id"] for alert in agent.alerts()] == [gap["alert"]]
    assert "crashed" in gap["reason"]


def test_a_successor_for_another_state_folder_does_not_stay(agent):
    line = [word for word in agent.line(*TRAIN) if word not in ("--state", agent.state)]
    agent.warden.write("agent.yaml", "{ring_buffer: 32MiB, state: first}")
    with open(agent.log, "w") as log:
        agent.process = agent.warden.start(line, stderr=log)
    eventually(lambda: "ready" in agent.said, "the agent")
    agent.warden.write("agent.yaml", "{ring_buffer: 32MiB, state: second}")
    agent.process.send_signal(signal.SIGUSR2)
    agent.wait_for_notice("agent", "handover_failed")
    assert "takes a restart" in agent.said and agent.verdict_on(GOOD) == "known"


def test_node_software_pages_nobody_at_the_first_start_or_at_a_restart(agent):
    config = {"rules": [{"cgroup": cgroup_path(agent.cgroup / "job"), "node_software": True}]}
    holding_job(agent)
    [gap] = agent.start(config=config).wait_for(1)
    assert (gap["type"], gap["severity"], gap["node_software"]) == ("uncovered", "low", True)
    assert agent.metrics()['cuwarden_gaps_total{type="uncovered"}'] == 0
    agent.stop()
    agent.start(config=config).stop()
    assert agent.notices("agent", "outage") and agent.alerts("--severity", "medium") == []
