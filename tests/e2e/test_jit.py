"""Code that is compiled at run time, or upgraded, raises no false alarm."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest
from harness import HERE, INPUTS, digest_of, json_lines, loading, need, python
from test_generators import approve

SOURCE = (HERE / "triton_kernels.py").read_text()


@pytest.fixture
def triton():
    return need(getattr(importlib.util.find_spec("triton"), "origin", None), "Triton").parent


def warm_cache(warden, folder, source, *kernels):
    script = warden.write(f"{folder}/model.py", source)
    cache = script.parent / "cache"
    warden.env["TRITON_CACHE_DIR"] = str(cache)
    warden.plain([sys.executable, script, "90", *kernels]).succeeded()
    return cache


def cubins(cache):
    return sorted(cache.rglob("*.cubin"))


def alerts(warden):
    return json_lines(warden("alerts", "--json").out)


def test_twenty_triton_kernels_compiled_again(real, triton):
    first = warm_cache(real, "build", SOURCE)
    real.scan(first).succeeded()
    again = warm_cache(real, "some/other/folder", SOURCE)
    assert len({file.name for file in cubins(again)}) == 20
    assert not {*map(digest_of, cubins(first))} & {*map(digest_of, cubins(again))}
    result = real.run(loading(*cubins(again)), "--error-exitcode", "9").succeeded()
    assert result.verdicts == ["equivalent"] * 20
    assert alerts(real) == []

    changed = warm_cache(real, "changed", SOURCE.replace("1e-5", "1e-4"), "layer_norm", "gelu")
    result = real.run(loading(*cubins(changed)), "--error-exitcode", "9")
    assert (result.status, sorted(result.verdicts)) == (9, ["equivalent", "modified"])
    assert "changed  layer_norm" in result.err
    assert len(alerts(real)) == 1

    for file in cubins(again):
        assert "mining_traits" not in real.inspect(file)[0], file.name


def test_tritons_assertions_may_name_another_folder(real, triton):
    check = 'tl.device_assert(row() < n, "in bounds")\n    inside = row() < n'
    source = SOURCE.replace("inside = row() < n", check)
    source = source.replace("32))\n", "32), options={'debug': True})\n")
    real.scan(warm_cache(real, "one", source, "add")).succeeded()
    assert real.verify(*cubins(warm_cache(real, "two", source, "add"))).verdicts == ["equivalent"]


def test_tritons_launcher_is_no_generator(real, triton):
    real.env["TRITON_CACHE_DIR"] = str(real.folder / "cache")
    real.env["TRITON_LIBCUDA_PATH"] = str(real.driver.parent)
    build = "from triton.backends.nvidia.driver import CudaUtils; CudaUtils()"
    real.plain([sys.executable, "-c", build]).succeeded()
    (launcher,) = real.folder.rglob("cuda_utils*.so")
    renamed = shutil.copy(launcher, real.folder / "libfusion.so")
    real.scan(HERE.parent / "fixtures").succeeded()
    approve(real, renamed).refused(2, "Triton's launcher")


def test_a_patch_release_of_cublas_raises_no_alert(real):
    old, new = (
        need(INPUTS / f"cublas-{version}/targets/x86_64-linux/lib", f"cuBLAS {version}")
        for version in ("12.9.1", "12.9.2")
    )
    libraries = [new / "libcublasLt.so.12", new / "libcublas.so.12"]
    assert digest_of(libraries[1]) != digest_of(old / libraries[1].name)
    real.scan(old).succeeded()
    verified = real.verify(new).succeeded()
    assert len(verified.loads) > 1000

    real.insert_card("h100").env["CUDA_MODULE_LOADING"] = "EAGER"
    workload = python("start_cublas(sys.argv[1])", libraries[1])
    result = real.run(workload, "--error-exitcode", "9").succeeded()
    assert {*map(str, map(Path.resolve, libraries))} == {e["module"]["path"] for e in result.loads}
    assert len(result.loads) > 1000
    assert result.summary.endswith("no findings")
    assert alerts(real) == []
