"""Everything at once, with faults at random moments. scripts/soak runs it for longer."""

import contextlib
import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from agents import own_memory
from harness import CLIENT, FOREIGN, GOOD, digest_of, json_lines, python
from runtimes import Runc, briefly

SECONDS = int(os.environ.get("CUWARDEN_SOAK_SECONDS", "10"))
PTX = GOOD.with_suffix(".ptx")
MIXED_LOADS = """
    import random, time
    seed, count, good, foreign, ptx = sys.argv[1:]
    chance, mapped = random.Random(seed), map_file(good)
    kinds = [
        lambda: load(read(good)),
        lambda: load(mapped),
        lambda: load(good.encode(), "cuModuleLoad"),
        lambda: load(read(foreign)),
        lambda: load(read(ptx) + b".global .u32 v%d;" % chance.getrandbits(60)),
        lambda: load(chance.randbytes(300)),
        lambda: load(read(ptx) + b"// filler\\n" * chance.randrange(200000)),
    ]
    for kind in chance.choices(kinds, [30, 30, 10, 5, 3, 3, 1], k=int(count)):
        kind()
        time.sleep(0.002)
"""


def mixed(seed, count):
    return python(MIXED_LOADS, str(seed), str(count), GOOD, FOREIGN, PTX)


def repeat_until(deadline, step):
    chance = random.Random(step.__name__)
    results = []
    while time.monotonic() < deadline:
        results.append(step(chance))
        time.sleep(chance.random() / 2)
    return results


def test_every_load_is_judged_or_counted_and_memory_stays_flat(agent):
    agent.allow("victim", GOOD)
    baseline = agent.baselines / "train.baseline"
    whole = baseline.read_bytes()
    rules = [{"cgroup": "/*/victim", "workload": "victim"}]
    agent.start("--default-workload", "train", config={"rules": rules})

    def run_job(chance):
        agent.run(mixed(chance.random(), 300)).succeeded()
        return 300

    def run_container(_):
        runc.run(briefly([CLIENT, GOOD]), "train")
        return 6

    def kill_job(chance):
        victim = agent.spawn(mixed(chance.random(), 100000), group="victim")
        time.sleep(chance.random() / 2)
        victim.kill()
        victim.communicate()

    def kill_worker(chance):
        with contextlib.suppress(IndexError, OSError):
            os.kill(chance.choice(agent.workers()), signal.SIGKILL)

    def cut_baseline(chance):
        baseline.write_bytes(whole[: chance.choice([len(whole), chance.randrange(len(whole))])])

    def weigh(_):
        return own_memory(agent.process.pid)

    steps = [run_job, run_container, weigh, kill_job, kill_worker, cut_baseline]
    deadline = time.monotonic() + SECONDS
    with Runc(agent.cgroup, agent.warden.driver) as runc, ThreadPoolExecutor(len(steps)) as pool:
        jobs, containers, memory, *_ = pool.map(lambda step: repeat_until(deadline, step), steps)
    agent.process.terminate()
    assert agent.process.wait() == 0, agent.said

    counts, good, anybodys = Counter(), Counter(), 0
    with open(agent.events_file) as lines:
        for event in map(json.loads, lines):
            if event.get("workload") == "train" and event["type"] != "baseline":
                counts[event.get("verdict", event["type"])] += event.get("count", 1)
            # A loss names no workload once its process is long forgotten.
            if event["type"] == "lost" and "workload" not in event:
                anybodys += event["count"]
            if event["type"] == "load" and event["module"].get("digest") == digest_of(GOOD):
                good[event["verdict"]] += 1
    tenths = [
        max(memory[i * len(memory) // 10 :][: len(memory) // 10 + 1]) >> 20 for i in range(10)
    ]
    print(f"{dict(counts)}; {len(containers)} containers; peak MiB in each tenth: {tenths}")
    assert 0 <= sum(jobs) + sum(containers) - counts.total() <= anybodys
    assert list(good) == ["known"] and "undeclared" not in counts and "uncovered" not in counts
    assert counts["lost"] <= counts.total() / 20
    # Its caches take four minutes to fill.
    assert max(tenths[5:]) <= max(tenths[:5]) + (4 if SECONDS >= 600 else 32)


def test_an_agent_that_is_killed_at_any_moment_leaves_jobs_and_alerts_whole(agent):
    chance = random.Random(1)
    job = agent.spawn(mixed(0, 10**6))
    for _ in range(5 + SECONDS // 30):
        agent.process = agent.warden.start(
            agent.line("--default-workload", "train"), stdout=None, stderr=subprocess.DEVNULL
        )
        time.sleep(chance.random() * 1.2)
        agent.close()
        assert job.poll() is None
    agent.start("--default-workload", "train")
    job.kill()
    job.communicate()
    reported = {event["alert"] for event in agent.stop().events if "alert" in event}
    stored = json_lines(agent.warden("alerts", "--state", agent.state, "--json").out)
    assert reported and reported <= {alert["id"] for alert in stored}
