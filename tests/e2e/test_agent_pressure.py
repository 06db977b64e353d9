"""Bursts, floods, stalls and churn."""

import os
import struct
import subprocess
from collections import Counter

from agents import own_memory, peak_memory
from harness import CLIENT, FOREIGN, GOOD, STANDIN, json_lines, loading, python
from runtimes import Runc, eventually

TRAIN = ("--default-workload", "train")
FLOOD = """
    module = place(read(sys.argv[1]) + b"// filler\\n" * int(sys.argv[3]))
    address = symbol("cuModuleLoadData")
    for _ in range(int(sys.argv[2])):
        call(address, handle(), module)
"""
PTX = GOOD.with_suffix(".ptx")


def accounted_for(events):
    return sum(event["count"] if event["type"] == "lost" else 1 for event in events)


def test_eight_ranks_load_cublaslt_and_nccl_with_none_lost(agent, cuda_library):
    libraries = [cuda_library("cublasLt"), cuda_library("nccl")]
    agent.allow("train", *libraries)
    code = """
        wrappers = [address for name in sys.argv[1:] for address in registered_wrappers(name)]
        print(len(wrappers), flush=True)
        input()
        for address in wrappers:
            load(address, "cuLibraryLoadData")
    """
    agent.start(*TRAIN, config={"ring_buffer": "512MiB"})
    ranks = [agent.spawn(python(code, *libraries)) for _ in range(8)]
    (calls,) = {int(rank.stdout.readline()) for rank in ranks}
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    for rank in ranks:
        agent.warden.finish(rank).succeeded()
    seen = agent.stop()
    assert calls > 1000 and seen.gaps == [] and set(seen.verdicts) == {"known"}
    assert len({event["load_id"] for event in seen.loads}) == 8 * calls
    assert len(set(Counter(event["process"]["pid"] for event in seen.loads).values())) == 1


def test_under_a_flood_judged_and_lost_add_up(agent):
    agent.start(*TRAIN, config={"ring_buffer": "1MiB"})
    jobs = [agent.spawn(python(FLOOD, file, "4000", "5000")) for file in (PTX, PTX, GOOD, GOOD)]
    for job in jobs:
        agent.warden.finish(job).succeeded()
    seen = agent.stop()
    assert {gap["type"] for gap in seen.gaps} == {"lost"} and seen.loads
    assert accounted_for(seen.events) == 16000
    assert {gap["workload"] for gap in seen.gaps} == {"train"}


def test_a_loss_names_its_process_although_the_agent_is_far_behind(agent):
    with agent.start(*TRAIN, config={"ring_buffer": "16MiB"}).paused():
        agent.run(python(FLOOD, GOOD, "1000", "0")).succeeded()
        flood = agent.spawn(python(FLOOD, PTX, "1000", "5000"))
        agent.warden.finish(flood).succeeded()
    seen = agent.stop()
    assert accounted_for(seen.events) == 2000
    named = {(gap.get("workload"), gap.get("process", {}).get("pid")) for gap in seen.gaps}
    assert named == {("train", flood.pid)}


def test_a_flood_leaves_room_for_a_neighbour(agent):
    with agent.start(*TRAIN, config={"ring_buffer": "4MiB"}).paused():
        agent.run(python(FLOOD, PTX, "3000", "0"), group="noisy").succeeded()
        quiet = agent.spawn(loading(*[FOREIGN] * 10), group="quiet")
        agent.warden.finish(quiet).succeeded()
    events = agent.stop().events
    own = [event for event in events if event["process"]["pid"] == quiet.pid]
    assert [event.get("verdict") for event in own] == ["unknown"] * 10
    assert accounted_for(events) == 3010 > len(events)


def test_a_stuck_tenant_does_not_hold_the_ring(agent):
    agent.start(*TRAIN, config={"ring_buffer": "1MiB"})
    with agent.workers_paused():
        agent.run(loading(FOREIGN, GOOD), group="stuck").succeeded()
        # Several times around the ring, at a pace that it can take.
        code = "import time\nfor _ in range(1000): load(read(sys.argv[1])); time.sleep(0.001)"
        agent.run(python(code, GOOD), group="other").succeeded()
        agent.wait_for(1000)
    seen = agent.stop()
    assert seen.gaps == [] and seen.verdicts == ["known"] * 1000 + ["unknown", "known"]


def test_a_module_larger_than_the_ring_is_lost_not_ignored(agent):
    agent.start(*TRAIN, config={"ring_buffer": "1MiB"})
    agent.run(python(FLOOD, PTX, "1", "200000")).succeeded()
    path = agent.warden.write("large.fatbin", GOOD.read_bytes().ljust(2 << 20, b"\0"))
    agent.run(python("load(sys.argv[1].encode(), 'cuModuleLoad')", path)).succeeded()
    seen = agent.stop()
    assert seen.loads == [] and accounted_for(seen.gaps) == 2
    assert all("ring_buffer" in gap["reason"] for gap in seen.gaps)


def test_many_cgroups_cannot_make_the_agent_read_more_than_its_ring_holds(agent):
    count, size, ring = 12, 40 << 20, 64 << 20
    files = [agent.warden.folder / f"{number}.fatbin" for number in range(count)]
    for number, file in enumerate(files):
        file.write_bytes(GOOD.read_bytes()[:8] + struct.pack("<QQ", size, number))
        os.truncate(file, 16 + size)
    agent.start(*TRAIN, config={"ring_buffer": f"{ring >> 20}MiB"})
    before = peak_memory(agent.process.pid)
    with agent.paused():
        for file in files:
            agent.run(python("load(map_file(sys.argv[1]))", file), group=file.stem).succeeded()
    assert [event.get("verdict") for event in agent.wait_for(count)] == ["unreadable"] * count
    pieces_being_hashed = count * (4 << 20)
    assert peak_memory(agent.process.pid) - before < 2 * ring + pieces_being_hashed


def test_a_stalled_sink_stalls_neither_a_job_nor_a_kill(agent):
    agent.start(*TRAIN, "--enforce", events="-", stdout=subprocess.PIPE)
    # In parts that fit the ring, so that each load is an event however slowly the agent hashes.
    for _ in range(40):
        agent.run(python(FLOOD, GOOD, "1500", "0")).succeeded()
        eventually(lambda: agent.metrics()["cuwarden_ring_waiting_bytes"] == 0, "the backlog")
    assert agent.metrics()["cuwarden_events_dropped_total"] > 0
    assert (
        agent.run(python("import time; load(read(sys.argv[1])); time.sleep(60)", FOREIGN)).status
        == -9
    )
    agent.process.terminate()
    events = [
        e for e in json_lines(agent.process.communicate()[0]) if e["type"] in ("load", "lost")
    ]
    assert accounted_for(events) == 60001
    assert [event["action"] for event in events if event.get("verdict") == "unknown"] == ["killed"]


def links_of(agent):
    return Counter(link for link in agent.descriptors() if "bpf" in link or "perf" in link)


def test_churn_leaves_nothing_behind(agent):
    def churn(processes, containers):
        script = f'for i in $(seq {processes}); do "$0" "$1" >/dev/null; done'
        agent.run(["sh", "-c", script, CLIENT, GOOD]).succeeded()
        for number in range(containers):
            # Every tenth brings a driver of its own.
            runc.run(
                [CLIENT, GOOD] if number % 10 else ["sh", "-c", own_driver, CLIENT, GOOD], "train"
            )

    own_driver = f'cp {STANDIN} /tmp && LD_LIBRARY_PATH=/tmp "$0" "$1"'
    agent.start(*TRAIN, events="/dev/null")
    descriptors, links = len(agent.descriptors()), links_of(agent)
    with Runc(agent.cgroup, agent.warden.driver) as runc:
        churn(300, 5)
        memory = own_memory(agent.process.pid)
        churn(10000, 200)
    assert agent.metrics()['cuwarden_modules_total{workload="train",verdict="known"}'] >= 10000
    eventually(lambda: len(agent.descriptors()) <= descriptors, "its descriptors")
    assert links_of(agent) == links and agent.metrics()["cuwarden_drivers"] == 1
    eventually(lambda: own_memory(agent.process.pid) < memory + (4 << 20), "its memory", 120)
