"""`run`, the agent, `verify`, the replay and `explain` agree with each other and with a model.

For a longer run, or to repeat a failure, set CUWARDEN_SEEDS to a range such as 100-300, or a seed.
"""

import copy
import os
import random
import shutil
from collections import Counter
from dataclasses import dataclass, field

from agents import Agent
from formats import fatbin_entries, flip_bit, image_of, make_fatbin, with_image
from harness import BUILD, FIXTURES, FOREIGN, GOOD, ROOT, Warden, digest_of, json_lines, python

DEFAULT_SEEDS = "1-10"
DEMO = ROOT / "demo/modules"
GENERATOR = BUILD / "tests/libgenerator.so"
WORKLOADS = ["train", "serve"]
VERDICTS = {"known", "equivalent", "generated", "modified", "unknown", "revoked", "unreadable"}
PAST, FUTURE = "2001-01-31", "2999-01-31"
WHY = ["--by", "platform-team", "--reason", "reviewed"]
# Each argument is a file, with a + before it if the generator is to load it.
JOB = f"""
    cuda()
    generator = ctypes.CDLL("{GENERATOR}")
    for name in sys.argv[1:]:
        (generator.generate if name[0] == "+" else load)(read(name.lstrip("+")))
"""


@dataclass(frozen=True, eq=False)
class Code:
    """What runs. All its builds have one code digest, and a family has kernel names in common."""

    family: str
    entries: list = field(repr=False)
    is_cubin: bool


@dataclass(frozen=True)
class Module:
    path: str
    digest: str
    codes: tuple  # Empty if it is unreadable.
    is_bare: bool = False

    def has_only_code_of(self, others):
        """A fatbin entry's settings count, except that none bear on a bare cubin."""
        is_bare_cubin = self.is_bare and self.codes[0].is_cubin
        alike = [other for other in others if is_bare_cubin or other.is_bare == self.is_bare]
        return {*self.codes} <= {code for other in alike for code in other.codes}

    @property
    def families(self):
        return {code.family for code in self.codes}


@dataclass
class Listing:
    has_images: bool = False
    # By sort of source, whether one holds now.
    sources: dict = field(default_factory=dict)


@dataclass
class Baseline:
    name: str
    workload: str
    release: str
    serial: int | None
    listed: dict = field(default_factory=dict)
    # For each module that is revoked, whether the revocation itself names the code.
    revoked: dict = field(default_factory=dict)
    has_generator: bool = False
    revokes_generator: bool = False


class Model:
    """What the manual says that some baselines trust together."""

    def __init__(self, baselines):
        def is_replaced(old):
            return any(
                (new.workload, new.release) == (old.workload, old.release)
                and (new.serial or 0) > (old.serial or 0)
                for new in baselines
            )

        self.current = [baseline for baseline in baselines if not is_replaced(baseline)]
        listings = [pair for baseline in self.current for pair in baseline.listed.items()]
        revocations = [pair for baseline in self.current for pair in baseline.revoked.items()]
        self.described = {module for module, listing in listings if listing.has_images}
        self.revoked = {module for module, _ in revocations}
        self.revoked_code = {
            code
            for module, names_code in revocations
            if names_code or module in self.described
            for code in module.codes
        }
        in_force = [pair for pair in listings if any(pair[1].sources.values())]
        self.listed = {module for module, _ in in_force}
        self.lapsed = {module for module, _ in listings} - self.listed
        self.listed_with_code = {module for module, listing in in_force if listing.has_images}

    def is_revoked(self, module, sees_code=True):
        return module in self.revoked or (sees_code and bool(self.revoked_code & {*module.codes}))

    def verdicts(self, module, by_generator=False):
        """Those that are allowed. Which relative is nearest is not modelled."""
        if self.is_revoked(module):
            return {"revoked"}
        if not module.codes:
            return {"unreadable"}
        if module in self.listed:
            return {"known"}
        if module.has_only_code_of([m for m in self.listed_with_code if not self.is_revoked(m)]):
            return {"equivalent"}
        is_generated = (
            by_generator
            and any(baseline.has_generator for baseline in self.current)
            and not any(baseline.revokes_generator for baseline in self.current)
        )
        unrevoked = [m for m in self.described if not self.is_revoked(m)]
        if module in self.lapsed or module.has_only_code_of(unrevoked):
            return {"generated" if is_generated else "unknown"}
        # Not even a generator vouches for what is left of a revoked module.
        if module.has_only_code_of(self.described):
            return {"unknown"}
        has_relative = any(module.families & other.families for other in self.described)
        return {"generated" if is_generated else "unknown", *["modified"] * has_relative}


def all_code():
    def entries(name):
        return fatbin_entries(name.read_bytes())

    model, rebuilt, tampered = (
        entries(DEMO / f"model{build}.fatbin") for build in ("", "-rebuilt", "-tampered")
    )
    cubin, ptx = entries(GOOD)
    codes = [
        Code("sample", [cubin, with_image(cubin, read_fixture("sm_90-lineinfo.cubin"))], True),
        Code("sample", [with_image(cubin, flip_bit(image_of(cubin), ".text.scale"))], True),
        Code("sample", [ptx], False),
    ]
    for index, is_cubin in enumerate([True, False]):
        codes.append(Code("model", [model[index], rebuilt[index]], is_cubin))
        codes.append(Code("model", [tampered[index]], is_cubin))
        codes.append(Code("miner", [entries(FOREIGN)[index]], is_cubin))
    scanner = (DEMO / "scanner-style.ptx").read_bytes()
    for number, family in enumerate(["first", "first", "second", "third", "fourth", "fifth"]):
        text = scanner.replace(b"scan_memory", family.encode())
        text = text.replace(b"%r9, 4;", b"%%r9, %d;" % (8 << number))
        builds = [with_image(model[1], text + ending) for ending in (b"\0", b"// again\n\0")]
        codes.append(Code(family, builds, False))
    return codes


def read_fixture(name):
    return (FIXTURES / name).read_bytes()


class World:
    """Random modules and baselines, each both as a real file and in the model's terms."""

    def __init__(self, seed, agent):
        self.random = random.Random(seed)
        self.agent, self.warden = agent, agent.warden
        self.modules, self.baselines = [], []
        self.make_modules()
        for workload in WORKLOADS:
            self.scan(workload)
        steps = {self.approve: 8, self.revoke: 2, self.undo: 2, self.approve_generator: 4}
        steps |= {self.scan: 2, self.copy: 2, self.merge: 2}
        for step in self.random.choices([*steps], [*steps.values()], k=self.random.randint(8, 24)):
            step()
        self.baselines.sort(key=lambda baseline: baseline.name)

    def chance(self, share):
        return self.random.random() < share

    def add_module(self, content, codes=(), is_bare=False):
        if all(module.digest != digest_of(content) for module in self.modules):
            path = self.warden.write(f"modules/{len(self.modules)}", content)
            self.modules.append(Module(str(path), digest_of(content), tuple(codes), is_bare))

    def make_modules(self):
        # Few enough that modules often have some in common.
        pool = self.random.sample(all_code(), 11)
        while len(self.modules) < 20:
            codes = self.random.sample(pool, self.random.choice([1, 1, 1, 2, 2, 3]))
            for _ in range(self.random.choice([1, 2])):
                entries = [self.random.choice(code.entries) for code in codes]
                if len(codes) == 1 and self.chance(0.6):
                    image = image_of(entries[0])
                    self.add_module(
                        image if codes[0].is_cubin else image.rstrip(b"\0"), codes, True
                    )
                else:
                    self.add_module(make_fatbin(self.random.sample(entries, len(codes))), codes)
        self.readable = list(self.modules)
        entry = fatbin_entries(GOOD.read_bytes())[0]
        self.add_module(make_fatbin([with_image(entry, image_of(entry)[:999])]))
        # Mining traits, which the model knows nothing of, would end the trust in a generator.
        harmless = [module for module in self.modules if "miner" not in module.families]
        self.loads = [(module, False) for module in self.modules]
        self.loads += [(module, True) for module in harmless if self.chance(0.6)]

    def path(self, baseline):
        return self.agent.baselines / baseline.name

    def command(self, *words, status=0):
        shown = (str(word).removeprefix(f"{self.warden.folder}/") for word in words)
        print("cuwarden", *shown, f"# exits with {status}")
        result = self.warden(*words)
        assert result.status == status, result.err

    def add(self, baseline):
        # The order of names is the order in which the agent reads the files.
        baseline.name = f"{self.random.choice('abcdef')}{len(self.baselines)}.baseline"
        self.baselines.append(baseline)
        return self.path(baseline)

    def scan(self, workload=None):
        baseline = Baseline(
            name="",
            workload=workload or self.random.choice(WORKLOADS),
            release=self.random.choice(["", "1", "1", "2"]),
            serial=self.random.choice([None, 0, 1, 2, 3]),
        )
        modules = self.random.sample(self.readable, self.random.randint(1, 5))
        baseline.listed = {module: Listing(True, {"scan": True}) for module in modules}
        flags = ["--workload", baseline.workload, "-o", self.add(baseline)]
        flags += ["--release", baseline.release] * bool(baseline.release)
        flags += ["--serial", baseline.serial] * (baseline.serial is not None)
        # Without --trust, an expiry changes no verdict.
        flags += ["--expires", self.random.choice(["never", PAST, FUTURE])]
        self.command("scan", *(module.path for module in modules), *flags)

    def clone(self, baseline):
        listed = {module: copy.deepcopy(listing) for module, listing in baseline.listed.items()}
        return Baseline(**{**vars(baseline), "listed": listed, "revoked": dict(baseline.revoked)})

    def copy(self):
        """The earlier edition stays beside the one that is decided on."""
        earlier = self.random.choice(self.baselines)
        later = self.clone(earlier)
        shutil.copy(self.path(earlier), self.add(later))
        print("cp", earlier.name, later.name)
        self.random.choice([self.approve, self.revoke])(later)

    def merge(self):
        first, second = self.random.sample(self.baselines, 2)
        merged = self.clone(first)
        merged.release = first.release if first.release == second.release else ""
        merged.serial = max({first.serial, second.serial} - {None}, default=None)
        for module, theirs in second.listed.items():
            ours = merged.listed.setdefault(module, Listing())
            ours.has_images |= theirs.has_images
            for how, holds in theirs.sources.items():
                ours.sources[how] = holds or ours.sources.get(how, False)
        for module, names_code in second.revoked.items():
            merged.revoked[module] = names_code or merged.revoked.get(module, False)
        merged.has_generator |= second.has_generator
        merged.revokes_generator |= second.revokes_generator
        flags = ["--workload", merged.workload, "-o", self.add(merged)]
        self.command("baseline", "merge", self.path(first), self.path(second), *flags)

    def decide(self, verb, baseline, *arguments, is_refused=False):
        serial = self.random.randint(0, 5) if self.chance(0.15) else None
        flags = [*arguments, *["--serial", serial] * (serial is not None), *WHY]
        self.command("baseline", verb, self.path(baseline), *flags, status=2 if is_refused else 0)
        if not is_refused and serial is not None:
            baseline.serial = serial
        elif not is_refused and baseline.serial is not None:
            baseline.serial += 1

    def target(self, baseline, module):
        """A file or a digest, and whether the command then knows the module's code."""
        if module.codes and self.chance(0.5):
            return module.path, True
        return module.digest, baseline.listed.get(module, Listing()).has_images

    def until(self):
        return self.random.choice([[], ["--until", FUTURE], ["--until", PAST]])

    def approve(self, baseline=None):
        baseline = baseline or self.random.choice(self.baselines)
        module, until = self.random.choice(self.modules), self.until()
        target, sees_code = self.target(baseline, module)
        is_refused = Model([baseline]).is_revoked(module, sees_code)
        self.decide("approve", baseline, target, *until, is_refused=is_refused)
        if not is_refused:
            listing = baseline.listed.setdefault(module, Listing())
            listing.has_images |= sees_code
            listing.sources["approve"] = PAST not in until

    def approve_generator(self):
        baseline, until = self.random.choice(self.baselines), self.until()
        is_refused = baseline.revokes_generator
        self.decide("approve", baseline, GENERATOR, "--generator", *until, is_refused=is_refused)
        if not is_refused:
            baseline.has_generator = PAST not in until

    def revoke(self, baseline=None):
        baseline = baseline or self.random.choice(self.baselines)
        if self.chance(0.1):
            baseline.revokes_generator = True
            return self.decide("revoke", baseline, digest_of(GENERATOR))
        # Often one that some baseline lists, which need not be this one.
        listed = [*self.random.choice(self.baselines).listed]
        module = self.random.choice(listed if self.chance(0.5) else self.modules)
        target, sees_code = self.target(baseline, module)
        baseline.revoked[module] = sees_code or baseline.revoked.get(module, False)
        return self.decide("revoke", baseline, target)

    def undo(self):
        baseline = self.random.choice(self.baselines)
        approved = [m for m, listing in baseline.listed.items() if "approve" in listing.sources]
        if baseline.revoked and self.chance(0.5):
            module = self.random.choice([*baseline.revoked])
            del baseline.revoked[module]
            self.decide("revoke", baseline, module.digest, "--undo")
        elif approved:
            module = self.random.choice(approved)
            del baseline.listed[module].sources["approve"]
            if not baseline.listed[module].sources:
                del baseline.listed[module]
            self.decide("approve", baseline, module.digest, "--undo")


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
