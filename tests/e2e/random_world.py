"""Seeded random modules and baselines, as real files and in the trust model's terms."""

import copy
import random
import shutil

from formats import fatbin_entries, flip_bit, image_of, make_fatbin, with_image
from harness import BUILD, FIXTURES, FOREIGN, GOOD, ROOT, digest_of
from trust_model import Baseline, Code, Listing, Model, Module

DEMO = ROOT / "demo/modules"
GENERATOR = BUILD / "tests/libgenerator.so"
WORKLOADS = ["train", "serve"]
PAST, FUTURE = "2001-01-31", "2999-01-31"
WHY = ["--by", "platform-team", "--reason", "reviewed"]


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
        named = [module.digest] * ("miner" in module.families)
        self.decide("approve", baseline, target, *named, *until, is_refused=is_refused)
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
