import subprocess

import pytest
from harness import BUILD, FIXTURES, GOOD, INPUTS, digest_of, json_lines, need


@pytest.mark.parametrize("name", ["sm_35.cubin", "sm_100.cubin", "sm_90.fatbin", "sm_90.ptx"])
def test_module_digest_is_that_of_the_file(cuwarden, name):
    file = FIXTURES / name
    (module,) = cuwarden.inspect(file)
    assert module["digest"] == digest_of(file)
    assert (module["format"], module["offset"]) == (file.suffix[1:], 0)
    assert module["size"] == file.stat().st_size
    assert module["images"][0]["arch"] == file.stem
    assert module["images"][0]["code_digest"].startswith("code1:")


def test_kernels_are_demangled(cuwarden):
    shown = cuwarden("inspect", "--kernels", GOOD).succeeded().out
    assert shown.count("(anonymous namespace)::reverse(int*)") == 2
    kernels = cuwarden.inspect(GOOD, "--kernels")[0]["images"][0]["kernels"]
    assert ("_Z6exposePPv", "expose(void**)") in [(k["name"], k["demangled"]) for k in kernels]


@pytest.mark.parametrize("name", ["curand", "cublas"])
def test_images_equal_cuobjdump(cuwarden, cuobjdump, cuda_library, name):
    library = cuda_library(name)
    cuwarden.plain([cuobjdump, "-xelf", "all", library]).succeeded()
    expected = []
    for cubin in cuwarden.folder.glob("*.cubin"):
        expected.append((cubin.name.split(".")[-2], digest_of(cubin)))
        cubin.unlink()
    images = [image for module in cuwarden.inspect(library) for image in module["images"]]
    assert len(expected) > 90
    assert sorted((i["arch"], i["digest"]) for i in images if i["kind"] == "cubin") == sorted(
        expected
    )
    assert all(image["canonical"] for image in images)


def test_cuda_11_libraries_read_without_error(cuwarden):
    folder = need(INPUTS / "cuda-11.8/lib", "CUDA 11.8")
    archs = set()
    for library in sorted(folder.glob("lib*.so")):
        result = cuwarden("inspect", "--json", library)
        if b".nv_fatbin\0" not in library.read_bytes() and "holds no GPU code" in result.err:
            continue
        assert (result.status, result.err) == (0, "")
        archs |= {image["arch"] for module in json_lines(result.out) for image in module["images"]}
    assert {"sm_35", "sm_50", "sm_70", "sm_80", "sm_90"} <= archs


@pytest.mark.parametrize("arch", ["sm_75", "sm_90a", "sm_100f", "sm_120a"])
def test_architectures_in_a_host_object(cuwarden, cuda_home, arch):
    code = f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"
    nvcc = [cuda_home / "bin/nvcc", "-c", code, FIXTURES / "sample.cu", "-o", "sample.o"]
    subprocess.run(nvcc, cwd=cuwarden.folder, check=True)
    (module,) = cuwarden.inspect("sample.o")
    host = (cuwarden.folder / "sample.o").read_bytes()
    assert digest_of(host[module["offset"] :][: module["size"]]) == module["digest"]
    assert [image["arch"] for image in module["images"]] == [arch]


def test_a_damaged_module_in_a_library_is_reported(cuwarden, cuda_library):
    library = bytearray(cuda_library("cublas").read_bytes())
    modules = cuwarden.inspect(cuda_library("cublas"))
    library[modules[5]["offset"]] ^= 1
    result = cuwarden("inspect", "--json", cuwarden.write("damaged.so", bytes(library)))
    assert result.status == 2
    assert f"at offset {modules[5]['offset']}: the fatbin is damaged" in result.err
    assert {m["digest"] for m in json_lines(result.out)} >= {m["digest"] for m in modules[6:]}


def test_bad_input(cuwarden):
    cuwarden("inspect", "missing").refused(2, "missing: No such file")
    cuwarden("inspect", ".").refused(2, "is a folder")
    cuwarden("inspect", "/dev/zero").refused(2, "not a regular file")
    cuwarden("inspect", BUILD / "tests/launcher").refused(2, "holds no GPU code")
    cuwarden("inspect", cuwarden.write("empty", b"")).refused(2, "holds no GPU code")
    cuwarden("inspect", cuwarden.write("cut", GOOD.read_bytes()[:999])).refused(2, "truncated")
