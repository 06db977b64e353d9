"""A short run of what scripts/mutate does at length."""

from random import Random

import pytest
from harness import FIXTURES, INPUTS, need
from mutation import code2_changes, cubin_changes, model, ptx_changes
from mutation.campaign import CHANGES, Campaign, compare
from mutation.elf import Elf
from mutation.tools import Tools


@pytest.fixture
def tools(tmp_path, cuobjdump, cuda_home):
    nvdisasm = need(INPUTS / "nvdisasm/bin/nvdisasm", "nvdisasm")
    return Tools(cuobjdump, nvdisasm, cuda_home / "bin/ptxas", tmp_path)


@pytest.mark.parametrize(
    "name", ["sm_100-lineinfo.cubin", "twins.cubin", "twins.ptx", "sm_120-lz4.fatbin"]
)
def test_trusted_mutants_differ_only_in_what_is_inert(real, tools, name):
    campaign = Campaign(real, tools, seed=1, disassemblies=0)
    campaign.run(FIXTURES / name, 300)
    assert campaign.holes == []
    assert len(campaign.tried) == len(CHANGES[name.split(".")[1]])
    agreeing = [count for (_, outcome), count in campaign.outcomes.items() if outcome == "same"]
    assert len(agreeing) == 2 and min(agreeing) >= 10


@pytest.mark.parametrize("name", ["asserts-7.cubin", "asserts-7.ptx", "local.cubin", "local.ptx"])
def test_mutants_that_code2_trusts_differ_only_in_what_it_drops(real, tools, name):
    parent = FIXTURES / "code2" / name
    kind = parent.suffix[1:]
    campaign = Campaign(real, tools, seed=1, disassemblies=0)
    campaign.run(parent, 200)
    assert campaign.holes == []
    changes = code2_changes.changes_for(parent.read_bytes(), kind)
    assert len(changes) == (2 if name.startswith("asserts") else 1)
    for change in changes:
        assert 0 < campaign.trusted[kind, change.__name__] < campaign.tried[kind, change.__name__]


@pytest.mark.parametrize("kind", ["cubin", "ptx"])
def test_the_model_tells_an_assertions_path_from_its_message(kind):
    parent, moved = [(FIXTURES / f"code2/asserts-{n}.{kind}").read_bytes() for n in (7, 12)]
    old, new = (b"< 20\0", b"< 21\0") if kind == "cubin" else (b"32, 50, 48}", b"32, 50, 49}")
    meaning = model.meaning(parent, kind)
    assert compare(model.meaning, parent.replace(old, new), kind, meaning) == "differs"
    assert compare(model.meaning, moved, kind, meaning) == "same"


def test_the_oracles_see_changed_code(tools):
    cubin, ptx = [(FIXTURES / f"twins.{kind}").read_bytes() for kind in ("cubin", "ptx")]
    elf = Elf(cubin)
    text = cubin_changes.loaded_section(elf, Random(1), cubin_changes.EXECUTE)
    elf.content[text.offset + 36] ^= 4  # The value that the kernel stores.
    hidden = ptx_changes.insert_line(ptx, b'.pragma "/*"; trap; .pragma "*/";', Random(1))
    for kind, parent, mutant, oracles in [
        ("cubin", cubin, bytes(elf.content), [tools.cuobjdump, tools.nvdisasm]),
        ("ptx", ptx, hidden, [tools.ptxas]),
    ]:
        for oracle in [model.meaning, *oracles]:
            assert compare(oracle, mutant, kind, oracle(parent, kind)) == "differs"
