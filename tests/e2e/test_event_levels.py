"""`events_level` thins the log of events, and nothing else."""

import json
from collections import Counter

import pytest
from agents import Agent
from frameworks import job, on_card
from harness import FOREIGN, GOOD, digest_of, json_lines, loading, python
from runtimes import eventually

TRAIN = ("--default-workload", "train")
PTX = GOOD.with_suffix(".ptx")
LEVELS = ["all", "first", "findings"]
LOAD_EACH_LINE = "for name in sys.stdin: load(read(name.strip())); print(flush=True)"
JOBS = {
    "training": "import torch_stock; torch_stock.run(seed=1)",
    "decoding": """
import torch
with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
    for length in range(64, 264):
        query, cache = (torch.ones(1, 8, n, 64, dtype=torch.half).cuda() for n in (1, length))
        torch.nn.functional.scaled_dot_product_attention(query, cache, cache)
""",
}


def kinds(events):
    return [event.get("verdict", event["type"]) for event in events]


def load_in(process, file):
    print(file, file=process.stdin, flush=True)
    process.stdout.readline()


def replay(agent, baseline):
    result = agent.warden("verify", "--events", agent.events_file, "--baseline", baseline, "--json")
    result.events = json_lines(result.out)
    return result


@pytest.mark.parametrize(
    "level, known, unknown, undeclared",
    [("all", 6, 6, 3), ("first", 2, 2, 1), ("findings", 0, 2, 1)],
)
def test_a_level_keeps_what_was_not_checked_and_changes_no_alert_or_metric(
    agent, level, known, unknown, undeclared
):
    rules = [{"cgroup": "/*/job", "workload": "train"}]
    agent.start(config={"events_level": level, "ring_buffer": "1MiB", "rules": rules})
    for _ in range(2):
        agent.run(loading(*[GOOD, FOREIGN] * 3)).succeeded()
    agent.run(loading(*[PTX] * 3), group="other").succeeded()
    agent.run(python("for _ in 'ab': load(b'/absent.cubin', 'cuModuleLoad')")).succeeded()
    huge = PTX.read_bytes() + b"// filler\n" * 200_000
    agent.run(loading(agent.warden.write("huge.ptx", huge))).succeeded()
    counters = {
        'cuwarden_modules_total{workload="train",verdict="known"}': 6,
        'cuwarden_modules_total{workload="train",verdict="unknown"}': 6,
        'cuwarden_gaps_total{type="undeclared"}': 3,
        "cuwarden_events_dropped_total": 0,
    }
    eventually(lambda: counters.items() <= agent.metrics().items(), "the metrics of all loads")
    assert Counter(kinds(agent.stop().events)) == Counter(
        known=known, unknown=unknown, undeclared=undeclared, unreadable=2, lost=1
    )
    events = agent.all_events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert agent.notices("baseline", "loaded")
    counts = {alert["kind"]: alert["count"] for alert in agent.alerts()}
    assert (counts["unknown"], counts["undeclared"]) == (6, 3)
    assert [each["status"] for each in agent.inventory("--digest", digest_of(GOOD))] == ["listed"]


def test_a_changed_verdict_is_written_and_so_is_the_change_back(agent):
    process = agent.start(*TRAIN, config={"events_level": "first"}).spawn(python(LOAD_EACH_LINE))
    for step, trusted in enumerate([GOOD, FOREIGN, GOOD], 1):
        if step > 1:
            agent.allow("train", trusted, flags=["--serial", str(2_000_000_000 + step)])
        agent.wait_for_notice("baseline", "loaded", step)
        for _ in range(2):
            load_in(process, GOOD)
        eventually(
            lambda step=step: (
                2 * step == sum(n for name, n in agent.metrics().items() if "modules_total" in name)
            ),
            "both verdicts",
        )
    assert agent.stop().verdicts == ["known", "unknown", "known"]


def test_a_new_level_applies_to_a_job_that_runs(agent):
    process = agent.start(*TRAIN, config={"events_level": "findings"}).spawn(python(LOAD_EACH_LINE))
    for file in (GOOD, FOREIGN):
        load_in(process, file)
    agent.wait_for(1)
    agent.warden.write("agent.yaml", json.dumps({"ring_buffer": "32MiB", "events_level": "first"}))
    agent.wait_for_notice("agent", "reloaded")
    for _ in range(2):
        load_in(process, GOOD)
    seen = [(event["verdict"], event["events_level"]) for event in agent.stop().events]
    assert seen == [("unknown", "findings"), ("known", "first")]
    assert agent.notices("agent", "restart_needed") == []


@pytest.mark.parametrize(
    "level, replayed",
    [("first", ["unknown", "known"]), ("findings", ["known", "uncovered"])],
)
def test_a_replay_never_clears_what_the_log_lacks(agent, level, replayed):
    agent.start(*TRAIN, config={"events_level": level})
    agent.run(loading(*[GOOD, FOREIGN] * 2)).succeeded()
    agent.stop()
    result = replay(agent, agent.allow("train", FOREIGN))
    assert (result.status, kinds(result.events)) == (1, replayed)
    assert ("events_level: findings" in result.err) == (level == "findings")


def test_a_replay_says_why_a_log_has_no_loads(agent):
    agent.start(*TRAIN, config={"events_level": "findings"}).run(loading(GOOD)).succeeded()
    agent.stop()
    replay(agent, agent.baselines / "train.baseline").refused(2, "events_level: findings")


@pytest.mark.parametrize("name", JOBS)
def test_the_events_of_stock_pytorch_at_each_level(tmp_path, driver, stock, cgroup, name):
    """Three agents watch the same job. `pytest -s` shows the figures of docs/siem.md."""
    agents = {}
    try:
        for level in LEVELS:
            (tmp_path / level).mkdir()
            agent = agents[level] = Agent(on_card(tmp_path / level, driver, "h100"), cgroup)
            (agent.baselines / "train.baseline").write_bytes(stock.baseline.read_bytes())
            agent.start(*TRAIN, config={"events_level": level, "ring_buffer": "512MiB"})
        code = JOBS[name] + "\nimport offences; offences.foreign_kernel()"
        agent.run(job(code)).succeeded()
        seen = {level: agent.stop().events for level, agent in agents.items()}
    finally:
        for agent in agents.values():
            agent.close()
    loads = {
        level: [(event["process"]["pid"], event["module"]["digest"]) for event in events]
        for level, events in seen.items()
    }
    print(name, {level: len(events) for level, events in seen.items()})
    assert sorted(loads["first"]) == sorted(set(loads["all"]))
    assert kinds(seen["findings"]) == ["unknown"]
