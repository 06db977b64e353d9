"""`run`, the agent, `verify`, the replay and `explain` agree with each other and with a model.

For a longer run, or to repeat a failure, set CUWARDEN_SEEDS to a range such as 100-300, or a seed.
"""

import os
import shutil
from collections import Counter

from agents import Agent
from harness import Warden, json_lines, python
from random_world import GENERATOR, WORKLOADS, World
from trust_model import Model

DEFAULT_SEEDS = "1-10"
VERDICTS = {"known", "equivalent", "generated", "modified", "unknown", "revoked", "unreadable"}
# Each argument is a file, with a + before it if the generator is to load it.
JOB = f"""
    cuda()
    generator = ctypes.CDLL("{GENERATOR}")
    for name in sys.argv[1:]:
        (generator.generate if name[0] == "+" else load)(read(name.lstrip("+")))
"""


class Commands:
    """Each way to a verdict. A load is a module, and whether the generator loads it."""

    def __init__(self, world):
        self.world, self.warden = world, world.warden
        self.job = python(JOB, *("+" * generated + m.path for m, generated in world.loads))
        self.log = world.agent.events_file
        # A log has only digests, so the replay takes the code from here.
        files = [module.path for module in world.readable]
        self.warden("scan", *files, "--workload", "all", "-o", "catalogue").succeeded()

    def flags(self, baselines):
        return [
            word for baseline in baselines for word in ("--baseline", self.world.path(baseline))
        ]

    def by_load(self, events):
        modules = {module.digest: module for module in self.world.modules}
        return {
            (modules[e["module"]["digest"]], e.get("caller") == str(GENERATOR)): e["verdict"]
            for e in events
        }

    def in_order(self, events):
        assert [e["module"]["digest"] for e in events] == [m.digest for m, _ in self.world.loads]
        return {load: e["verdict"] for load, e in zip(self.world.loads, events, strict=True)}

    def agent(self):
        """By workload."""
        rules = [{"cgroup": f"/*/{name}", "workload": name} for name in WORKLOADS]
        agent = self.world.agent.start(config={"rules": rules})
        for name in WORKLOADS:
            agent.run(self.job, group=name).succeeded()
        agent.wait_for(len(WORKLOADS) * len(self.world.loads))
        seen = agent.stop()
        assert seen.gaps == []
        loads = sorted(seen.loads, key=lambda event: event["load_id"])
        return {w: self.in_order([e for e in loads if e["workload"] == w]) for w in WORKLOADS}

    def run(self, baselines):
        options = [*self.flags(baselines), "--events", self.warden.events, "--state", "run-state"]
        return self.in_order(self.warden("run", *options, "--", *self.job).succeeded().events)

    def verify_events(self, baselines, *arguments):
        result = self.warden("verify", *arguments, *self.flags(baselines), "--json")
        assert result.status == 1, result.err
        return json_lines(result.out)

    def verify(self, baselines):
        return self.by_load(self.verify_events(baselines, "modules"))

    def replay(self, *flags):
        options = ["--events", self.log, "--previous", "catalogue", *flags]
        return self.verify_events(self.world.baselines, *options, "--state", self.world.agent.state)

    def explain(self, baselines, target):
        summary, first, *_ = self.warden.explain(target, *self.flags(baselines))
        return first.get("verdict"), summary["cause"]


def cause_class(word):
    """Of a verdict or a cause."""
    if word in ("known", "equivalent"):
        return "trusted"
    return word if word == "revoked" else "another finding"


def check_explain(commands, baselines, model, module, verdict):
    explained, cause = commands.explain(baselines, module.path)
    assert (explained, cause_class(cause)) == (verdict, cause_class(verdict)), (
        f"explain {module.path}: {cause}"
    )
    # For any other digest, the baselines do not hold the code.
    if module in model.described or module in model.revoked:
        _, cause = commands.explain(baselines, module.digest)
        assert cause_class(cause) == cause_class(verdict), f"explain the digest of {module.path}"


def check(world):
    """Gives the verdicts that were reached."""
    commands = Commands(world)
    by_agent, replayed = commands.agent(), commands.replay()
    reached = Counter()
    for workload in [*WORKLOADS, None]:
        baselines = [b for b in world.baselines if workload in (b.workload, None)]
        print("judging by", *(baseline.name for baseline in baselines))
        model = Model(baselines)
        by_run = commands.run(baselines)
        for (module, by_generator), verdict in by_run.items():
            assert verdict in model.verdicts(module, by_generator), (
                f"run: {module.path}, {by_generator=}"
            )
        reached.update(by_run.values())

        answers = {"verify": commands.verify(baselines)}
        if workload:
            answers["agent"] = by_agent[workload]
            answers["replay"] = commands.by_load(e for e in replayed if e["workload"] == workload)
        else:
            named = world.random.choice(WORKLOADS)
            answers["replay --workload"] = commands.by_load(commands.replay("--workload", named))
        for name, answer in answers.items():
            assert {module for module, _ in answer} == {*world.modules}, name
            for (module, by_generator), verdict in answer.items():
                assert verdict == by_run[module, by_generator], (
                    f"{name}: {module.path}, {by_generator=}"
                )
        # It takes a process for each.
        for module in world.random.sample(world.modules, 10):
            check_explain(commands, baselines, model, module, by_run[module, False])
    return reached


def test_every_command_gives_the_same_verdict(tmp_path, driver, cgroup):
    chosen = os.environ.get("CUWARDEN_SEEDS") or DEFAULT_SEEDS
    first, _, last = chosen.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    reached = Counter()
    for seed in seeds:
        folder = tmp_path / str(seed)
        folder.mkdir()
        agent = Agent(Warden(folder, driver), cgroup)
        print(f"\nseed {seed}")
        try:
            reached += check(World(seed, agent))
        except Exception as failure:
            failure.add_note(f"repeat it with CUWARDEN_SEEDS={seed}; its files are in {folder}")
            raise
        finally:
            agent.close()
        shutil.rmtree(folder)
    print(reached)
    # A few chosen seeds need not reach them all.
    assert set(reached) == VERDICTS or len(seeds) < 10
