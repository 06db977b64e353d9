"""What baselines should trust, worked out apart from cuwarden."""

from dataclasses import dataclass, field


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
