"""The long run, as scripts/mutate starts it."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import BUILD, FIXTURES, INPUTS, ROOT, Warden

from .campaign import Campaign
from .tools import Tools

MAX_PARENT_SIZE = 40_000


def library_modules(warden, library, count):
    """The largest small fatbins of a library that hold kernels."""
    modules = [
        module
        for module in warden.inspect(library, "--kernels")
        if module["size"] < MAX_PARENT_SIZE
        and sum(image["size"] for image in module["images"]) < 4 * MAX_PARENT_SIZE
        and all(image["kernels"] for image in module["images"])
    ]
    content = library.read_bytes()
    for module in sorted(modules, key=lambda module: -module["size"])[:count]:
        name = f"{library.name}-{module['offset']}.fatbin"
        yield warden.write(name, content[module["offset"] :][: module["size"]])


def report(campaign):
    for kind, change in sorted(campaign.tried):
        counts = campaign.tried[kind, change], campaign.trusted[kind, change]
        print(f"{kind:7} {change:26} {counts[0]:7} tried {counts[1]:6} trusted")
    print(f"{'all':34} {campaign.tried.total():7} tried {campaign.trusted.total():6} trusted")
    for (oracle, outcome), count in sorted(campaign.outcomes.items()):
        print(f"{oracle:10} {outcome:8} {count:6}")
    for number, hole in enumerate(campaign.holes):
        path = BUILD / f"mutants/{number}-{hole.parent}"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(hole.mutant)
        print(f"{path}: trusted after {hole.change}, but differs by {hole.oracle}")


def main():
    parser = argparse.ArgumentParser(prog="scripts/mutate")
    parser.add_argument("--count", type=int, default=100_000, help="mutants in all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="*", help="a pattern of parents, such as 'code2/*'")
    parser.add_argument("--disassemblies", type=int, default=3, help="per module and change")
    parser.add_argument("--ptxas", type=Path, required=True)
    parser.add_argument("--library", type=Path, action="append", default=[])
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        warden = Warden(Path(name), INPUTS / "driver-590/cuda-compat/libcuda.so.1")
        programs = [INPUTS / f"{tool}/bin/{tool}" for tool in ("cuobjdump", "nvdisasm")]
        tools = Tools(*programs, options.ptxas, warden.folder)
        files = [*FIXTURES.iterdir(), *(FIXTURES / "code2").iterdir()]
        parents = sorted(p for p in files if p.suffix in (".cubin", ".ptx", ".fatbin"))
        parents.append(ROOT / "demo/modules/model-rebuilt.fatbin")
        for library in options.library:
            parents += library_modules(warden, library, 1)
        parents = [parent for parent in parents if parent.match(options.only)]
        campaign = Campaign(warden, tools, options.seed, options.disassemblies)
        for parent in parents:
            print(f"Mutating {parent.name}", file=sys.stderr)
            campaign.run(parent, -(-options.count // len(parents)))
    report(campaign)
    return 1 if campaign.holes else 0


sys.exit(main())
