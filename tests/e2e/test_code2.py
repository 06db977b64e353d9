"""Real compilers' output: what only the scheme code2 calls the same code, and what it does not."""

import importlib.util
import subprocess
import sys

import pytest
from harness import FIXTURES, HERE, digest_of, loading, need

ARCHS = ["sm_80", "sm_90", "sm_100"]
FIRST, SECOND = (FIXTURES / f"code2/asserts-{counter}.cubin" for counter in (7, 12))


def need_package(name):
    need(getattr(importlib.util.find_spec(name), "origin", None), name)


def verdicts(warden, *files):
    return warden.run(loading(*files)).succeeded().verdicts


@pytest.fixture
def assemble(cuda_home):
    def cubin_of(ptx, arch, *flags):
        cubin = ptx.with_suffix(f".{arch}.cubin")
        command = [cuda_home / "bin/ptxas", f"-arch={arch}", *flags, ptx, "-o", cubin]
        subprocess.run(command, check=True)
        return cubin

    return cubin_of


def test_triton_in_another_folder_and_with_another_counter(real):
    need_package("triton")
    source = (HERE / "triton_asserts.py").read_text()

    def build(folder, counter, text=source):
        script = real.write(f"{folder}/kernel.py", text)
        real.env["TRITON_CACHE_DIR"] = str(script.parent / "cache")
        real.plain([sys.executable, script, script.parent, counter, *ARCHS]).succeeded()
        return sorted(script.parent.glob("sm_*"))

    real.trust(*build("a", 9))
    assert verdicts(real, *build("a/longer/folder/named/é", 10)) == ["equivalent"] * 6
    assert verdicts(real, *build("b", 9, source.replace("2.0", "3.0"))) == ["modified"] * 6
    message = source.replace('"second < 20"', '"second < 21"')
    assert verdicts(real, *build("c", 9, message)) == ["modified"] * 6


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("memory", [".global .align 8", ".shared .align 16", ".const .align 4"])
def test_a_path_of_any_length(real, assemble, arch, memory):
    """The assembler sorts objects by size, and pads what follows them."""

    def build(size):
        objects = {"assertMessage_0": 12, "assertFile_0": size, "assertFunc_0": 8, "format": 12}
        lines = [".version 8.7", f".target {arch}", ".address_size 64"]
        lines += [".extern .func __assertfail();", f"{memory} .b8 other[12];"]
        lines.append(".global .align 4 .b8 table[4] = {1, 2, 3, 4};")
        for name, length in objects.items():
            values = ", ".join(["65"] * (length - 1))
            lines.append(f".global .align 1 .b8 {name}[{length}] = {{{values}}};")
        lines.append(".entry k(.param .u64 p) { .reg .b64 %r<2>; ld.param.u64 %r0, [p];")
        for name in [*objects, "other", "table"]:
            lines.append(f"mov.u64 %r1, {name}; st.volatile.u64 [%r0], %r1;")
        lines.append("call.uni __assertfail, (); ret; }")
        return assemble(real.write(f"{size}.ptx", "\n".join(lines)), arch)

    real.trust(build(300))
    assert verdicts(real, *map(build, range(4, 21))) == ["equivalent"] * 17


def test_numba_after_other_kernels(real, cuda_home, assemble):
    need_package("numba")
    real.env["CUDA_HOME"] = str(cuda_home)

    def build(count, factor):
        ptx = real.folder / f"{count}-{factor}.ptx"
        real.plain([sys.executable, HERE / "numba_kernel.py", ptx, count, factor]).succeeded()
        return [ptx, assemble(ptx, "sm_80"), assemble(ptx, "sm_100")]

    real.trust(*build(0, 3))
    later = build(10, 3)
    assert "B3v11B" in later[0].read_text()
    assert verdicts(real, *later) == ["equivalent"] * 3
    assert verdicts(real, *build(0, 5)) == ["modified"] * 3


def test_clangs_local_names_in_another_folder(real, assemble):
    source = (FIXTURES / "code2/local.cu").read_text()

    def build(folder, text=source):
        path = real.write(f"{folder}/local.cu", text)
        ptx = path.with_suffix(".ptx")
        flags = "-x cuda --cuda-device-only -nocudainc -nocudalib --cuda-path=/none -O2 -S"
        command = ["clang++", *flags.split(), "--cuda-gpu-arch=sm_80", "-fgpu-rdc", path]
        subprocess.run([*command, "-o", ptx], check=True)
        return [ptx, assemble(ptx, "sm_80", "-c"), assemble(ptx, "sm_100", "-c")]

    real.trust(*build("a"))
    assert verdicts(real, *build("elsewhere")) == ["equivalent"] * 3
    assert verdicts(real, *build("a", source.replace("= 7", "= 8"))) == ["modified"] * 3


def test_inspect_and_the_baseline_give_both_digests(cuwarden):
    (first,), (second,) = (cuwarden.inspect(file)[0]["images"] for file in (FIRST, SECOND))
    assert first["code_digest"].startswith("code1:") and first["code2_digest"].startswith("code2:")
    assert first["code_digest"] != second["code_digest"]
    assert first["code2_digest"] == second["code2_digest"]
    assert first["code2_digest"] in cuwarden("inspect", FIRST).succeeded().out
    cuwarden.scan(FIRST).succeeded()
    assert cuwarden.records()[1]["images"][0]["code2_digest"] == first["code2_digest"]


@pytest.mark.parametrize("target", [FIRST, digest_of(FIRST)], ids=["file", "digest"])
def test_a_revocation_covers_a_rebuild(cuwarden, target):
    cuwarden.scan(FIRST, SECOND).succeeded()
    revoked = cuwarden("baseline", "revoke", cuwarden.baseline, target, "--reason", "a miner")
    assert digest_of(SECOND) in revoked.succeeded().err
    assert cuwarden.verify(SECOND).verdicts == ["revoked"]
