"""Modules of NVIDIA's libraries, passed to the real driver as the CUDA runtime passes them."""

from collections import Counter

from formats import (
    CUBIN_KIND,
    elf_sections,
    fatbin_entries,
    flip_bit,
    image_of,
    make_fatbin,
    with_image,
)
from harness import digest_of, python


def test_cublas_is_known_until_one_bit_flips(real, cuda_library):
    library = cuda_library("cublas")
    workload = python(f"print(load_library('{library}'))")
    (count,) = real.learn(workload).succeeded().answers
    clean = real.run(workload).succeeded()
    assert count > 100
    assert clean.verdicts == ["known"] * count
    assert {(e["module"]["origin"], e["module"]["path"]) for e in clean.events} == {
        ("mapping", str(library))
    }

    victim = sorted(real.inspect(library), key=lambda module: module["size"])[count // 2]
    entries = fatbin_entries(library.read_bytes()[victim["offset"] :][: victim["size"]])
    index = next(i for i, entry in enumerate(entries) if entry.header[0] == CUBIN_KIND)
    cubin = image_of(entries[index])
    text = [name for name in elf_sections(cubin) if name.startswith(".text.")][-1]
    entries[index] = with_image(entries[index], flip_bit(cubin, text, 40))
    tampered = real.write("tampered.fatbin", make_fatbin(entries))

    result = real.run(
        python(f"""
            import hashlib
            for address in registered_wrappers("{library}"):
                fatbin = ctypes.c_size_t.from_address(address + 8).value
                size = 16 + ctypes.c_uint64.from_address(fatbin + 8).value
                digest = hashlib.sha256(ctypes.string_at(fatbin, size)).hexdigest()
                if "{victim["digest"]}".endswith(digest):
                    address = wrapper(place(read("{tampered}")))
                load(address, "cuLibraryLoadData")
        """)
    ).succeeded()
    assert Counter(result.verdicts) == {"known": count - 1, "modified": 1}
    (finding,) = [event for event in result.events if event["verdict"] == "modified"]
    assert finding["module"]["digest"] == digest_of(tampered)
    assert finding["nearest"]["digest"] == victim["digest"]
    assert finding["nearest"]["changed"] == {"count": 1, "names": [text.removeprefix(".text.")]}
    kernels = real.inspect(tampered, "--kernels")[0]["images"][index]["kernels"]
    (shown,) = [kernel["demangled"] for kernel in kernels if text.endswith(kernel["name"])]
    assert f"changed  {shown[:200]}" in result.err


def test_nccl_hands_over_its_prelinked_fatbins_too(real, cuda_library):
    workload = python(f"load_library('{cuda_library('nccl')}')")
    real.learn(workload).succeeded()
    result = real.run(workload).succeeded()
    assert set(result.verdicts) == {"known"}
    assert max(Counter(event["load_id"] for event in result.events).values()) > 100
