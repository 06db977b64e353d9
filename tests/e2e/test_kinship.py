"""Real compilers' output: what is called `modified`, and for what reason."""

import subprocess

import pytest
from harness import FIXTURES, loading

each_kind = pytest.mark.parametrize("kind", ["cubin", "ptx"])
each_arch = pytest.mark.parametrize("arch", ["sm_80", "sm_100"])
EMPTY = "template <class T> __global__ void Empty() {} template __global__ void Empty<void>();\n"
FILL = "__global__ void %s(int* p, int n) { if (threadIdx.x < n) p[threadIdx.x] = 0; }\n"
WORK = "__global__ void %s(float* p) { p[threadIdx.x] = %s(p[0], p[1]); }\n"


@pytest.fixture
def build(cuwarden, cuda_home, kind, arch):
    def compiled(name, source):
        path = cuwarden.write(f"{name}.cu", source)
        output = path.with_suffix(f".{kind}")
        command = [cuda_home / "bin/nvcc", f"-{kind}", f"-arch={arch}", path, "-o", output]
        subprocess.run(command, check=True)
        return output

    return compiled


def outcome(warden, file):
    (event,) = warden.verify(file).loads
    return f"{event['verdict']}: {event['reason']}"


@each_kind
@each_arch
def test_tiny_kernels_in_common_make_no_relatives(cuwarden, build):
    source = EMPTY + FILL % "clear" + WORK % ("power", "powf")
    cuwarden.scan(build("trusted", source), build("only-empty", EMPTY)).succeeded()
    stranger = build("stranger", EMPTY + FILL % "zero" + WORK % ("angle", "atan2f"))
    assert outcome(cuwarden, stranger) == (
        "unknown: it is not in the baseline, and shares only trivial kernels with it"
    )
    added = build("added", source + WORK % ("angle", "atan2f"))
    assert outcome(cuwarden, added) == "modified: 1 of 4 kernels is new"


@each_kind
@each_arch
def test_kernels_in_another_order(cuwarden, build):
    # Without branches, as the labels of PTX hold the number of their kernel.
    first, second = WORK % ("least", "fminf"), WORK % ("most", "fmaxf")
    cuwarden.scan(build("trusted", first + second)).succeeded()
    assert outcome(cuwarden, build("reordered", second + first)) == (
        "modified: the same code is in a different order, so the data was not compared"
    )


def test_ptx_that_starts_with_a_line_marker(real):
    ptx = real.write("k.ptx", '#line 1 "k"\n' + (FIXTURES / "sm_90.ptx").read_text())
    real.scan(ptx).succeeded()
    assert real.run(loading(ptx)).verdicts == ["known"]
