"""The commands of docs/jit.md, as they stand there, on real frameworks."""

import re
import textwrap

import pytest
from frameworks import ENVIRONMENT, OFFLINE, findings, on_card, use_caches
from harness import PROGRAM, ROOT

KERNEL = """#include <cstdio>
__global__ void mine() { printf("hello"); }
extern "C" void launch() { mine<<<1, 1>>>(); }
"""
EXTENSION = """import ctypes, torch.utils.cpp_extension as extensions
ctypes.CDLL(extensions.load("mine", ["mine.cu"], is_python_module=False)).launch()
"""
# Each heading's card, its job, and the verdict that the recipe brings about.
RECIPES = {
    "torch.compile, Triton and vLLM": ("b200", "user_triton", "run()", "generated"),
    "torch.compile with fixed shapes": ("h100", "torch_compiled", "run()", "equivalent"),
    "Triton with fixed shapes": ("a100", "user_triton", "run()", "known"),
    "JAX": ("h100", "jax_training", "run_unlearned()", "generated"),
    "CuPy": ("a100", "cupy_arrays", "run()", "known"),
    "Custom extensions": ("h100", None, None, "known"),
}


def recipes():
    _, *sections = (ROOT / "docs/jit.md").read_text().split("\n### ")
    return {
        section.partition("\n")[0]: textwrap.dedent(
            "".join(re.findall(r"^    .*\n", section, re.M))
        )
        for section in sections
    }


def test_every_recipe_is_run():
    assert list(recipes()) == list(RECIPES)


@pytest.mark.parametrize("heading", RECIPES)
def test_recipe(tmp_path, driver, stock, cuda_home, heading):
    card, module, call, verdict = RECIPES[heading]
    warden = on_card(tmp_path, driver, card, stock.baseline)
    (tmp_path / "venv").symlink_to(ENVIRONMENT)
    warden.write("mine.cu", KERNEL)
    warden.write("train.py", f"import {module}; {module}.{call}" if module else EXTENSION)
    warden.env["PATH"] = f"{ENVIRONMENT}/bin:{PROGRAM.parent}:{warden.env['PATH']}"
    warden.env |= {"CUDA_HOME": str(cuda_home), "TORCH_EXTENSIONS_DIR": "elsewhere"}
    warden.plain([*OFFLINE, "bash", "-ec", recipes()[heading]]).succeeded()

    use_caches(warden, "of another machine")
    warden.env["TORCH_CUDA_ARCH_LIST"] = "9.0"
    result = warden.run([*OFFLINE, "python", "train.py"], "--enforce").succeeded()
    assert findings(result) == []
    scanned = {record["digest"] for record in warden.records(stock.baseline)[1:]}
    added = [event for event in result.loads if event["module"]["digest"] not in scanned]
    assert verdict in {event["verdict"] for event in added}
