"""Kernels in the style of proofs of work are marked, and ordinary ones are not."""

import mmap
import re

import pytest
from formats import elf_sections, fatbin_at, fatbin_entries, image_of, make_fatbin
from frameworks import ENVIRONMENT, site_packages
from harness import GOOD, HERE, INPUTS, loading, need
from nvrtc import compile_source

FOLDER = HERE / "proof_of_work"
# The source, its options, and words of a sign that it must show.
KERNELS = {
    "SHA-256d": ("sha256d", [], "the round constants of SHA-2"),
    "SHA-256d without constants": ("sha256d", ["-DUPLOADED"], "the rotations of SHA-256"),
    "Keccak-f[1600]": ("keccak", ["-DLane=u64"], "the rotations of Keccak"),
    "Keccak-f[800]": ("keccak", ["-DLane=u32"], "the rotations of Keccak"),
    "DAG walk": ("dag_walk", [], "the FNV prime"),
    "BLAKE2b": ("blake2", ["-DWord=u64"], "the rotations of BLAKE2b"),
    "BLAKE2s": ("blake2", ["-DWord=u32"], "BLAKE2s"),
    "Skein": ("skein", [], "Skein"),
    "AES": ("aes_scratchpad", [], "table look-ups"),
    "AES from a texture": ("aes_scratchpad", ["-DTEXTURE"], "table look-ups"),
    "bit-sliced": ("bit_sliced", [], "little else but XORs"),
    "scrypt": ("scrypt", [], "scrypt"),
    "CubeHash": ("cubehash", ["-DFIRST=7"], "the rotations of CubeHash"),
    "unnamed rotations": ("cubehash", ["-DFIRST=5"], "rounds of rotations and XORs"),
}
INNOCENT = "fused_layer_norm_backward"
each_target = pytest.mark.parametrize(
    "target", ["ptx sm_80", "cubin sm_61", "cubin sm_75", "cubin sm_90", "cubin sm_120"]
)


@pytest.fixture
def compiled(tmp_path, cuda_library):
    def build(source, target, *options):
        kind, _, arch = target.partition(" ")
        # CUDA 13 no longer compiles for these.
        is_old = int(arch.removeprefix("sm_")) < 75
        old = INPUTS / "cuda-11.8/lib/libnvrtc.so.11.2"
        library = need(old, "CUDA 11.8") if is_old else cuda_library("nvrtc")
        options = [f"-arch={arch}", f"-I{FOLDER}", f"-DKERNEL={INNOCENT}", "-std=c++17", *options]
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        path.write_bytes(compile_source(library, source.read_text(), "k.cu", kind, options))
        return path

    return build


def signs(warden, file):
    (module,) = warden.inspect(file)
    traits = module.get("mining_traits", [])
    return "; ".join(trait["sign"] for trait in traits if trait["kernel"] == INNOCENT)


@each_target
def test_proofs_of_work_are_marked_under_an_innocent_name(cuwarden, compiled, target):
    missed = {}
    for name, (source, options, words) in KERNELS.items():
        found = signs(cuwarden, compiled(FOLDER / f"{source}.cu", target, *options))
        if words not in found:
            missed[name] = found
    assert missed == {}


@each_target
@pytest.mark.parametrize("shape", ["ROLLED", "CALLED", "DISGUISED"])
def test_one_nonlinear_step_in_a_round_is_enough(cuwarden, compiled, target, shape):
    steps = ["kSum", "kAnd", "kProduct"]
    # Elsewhere the compiler folds these rotations into their sums, or one round shows no depth.
    if shape != "CALLED" and target.endswith(("sm_75", "sm_80", "sm_90")):
        steps.append("kRotatedSum")
    for step in steps:
        file = compiled(FOLDER / "unnamed_rounds.cu", target, f"-DSTEP={step}", f"-D{shape}")
        assert "rounds of rotations and XORs" in signs(cuwarden, file), step


@pytest.mark.parametrize(
    ("target", "draws"),
    [
        ("ptx sm_80", 1),
        ("ptx sm_80", 16),
        ("cubin sm_80", 4),
        ("cubin sm_90", 1),
        ("cubin sm_90", 16),
        ("cubin sm_100", 4),
        ("cubin sm_120", 4),
    ],
)
def test_linear_generators_are_not_marked(cuwarden, compiled, target, draws):
    file = compiled(HERE / "linear_generators.cu", target, f"-DDRAWS={draws}")
    (module,) = cuwarden.inspect(file, "--kernels")
    assert len(module["images"][0]["kernels"]) == 17 * 4
    assert module.get("mining_traits") is None


def test_traits_come_with_findings_alone(real, compiled):
    miner, rebuilt, changed = (
        compiled(FOLDER / "sha256d.cu", "cubin sm_90", *options)
        for options in ([], ["-lineinfo"], ["-DUPLOADED"])
    )
    real.trust(GOOD)
    for result in (real.run(loading(miner)), real.verify(miner)):
        assert result.verdicts == ["unknown"]
        assert result.events[0]["mining_traits"] == real.inspect(miner)[0]["mining_traits"]
        assert f"mining?  the round constants of SHA-2, in {INNOCENT}" in result.err
    assert f"mining traits in {INNOCENT}\n    the round" in real("inspect", miner).out

    real.trust(miner)
    files = [miner, rebuilt, changed]
    for result in (real.run(loading(*files)), real.verify(*files)):
        marked = {event["verdict"]: "mining_traits" in event for event in result.events}
        assert marked == {"known": False, "equivalent": False, "modified": True}


@each_target
def test_ordinary_kernels_are_not_marked_under_any_name(cuwarden, compiled, target):
    (module,) = cuwarden.inspect(compiled(HERE / "ordinary_mixing.cu", target), "--kernels")
    assert len(module["images"][0]["kernels"]) == 6
    assert module.get("mining_traits") is None


def test_constants_are_found_in_any_kind_of_image(cuwarden, compiled, cuda_home):
    source = FOLDER / "sha256d.cu"
    fatbin = cuwarden.folder / "k.fatbin"
    options = ["-fatbin", "-arch=sm_100", "-Xfatbin=-compress-all", f"-DKERNEL={INNOCENT}"]
    cuwarden.plain([cuda_home / "bin/nvcc", *options, source, "-o", fatbin]).succeeded()
    others = [("cubin sm_35",), ("cubin sm_90", "-G"), ("ptx sm_90", "-G")]
    for file in [fatbin, *(compiled(source, *each) for each in others)]:
        assert signs(cuwarden, file).count("the round constants of SHA-2") == 1, file


def test_a_load_has_the_traits_of_each_of_its_images(real, cuda_home):
    def entry(arch, *options):
        file = real.folder / f"{arch}.fatbin"
        code = f"-gencode=arch=compute_{arch},code=sm_{arch}"
        options = ["-fatbin", code, "-Xfatbin=-compress-all", f"-DKERNEL=on_{arch}", *options]
        real.plain([cuda_home / "bin/nvcc", *options, "-o", file]).succeeded()
        return fatbin_entries(file.read_bytes())[0]

    entries = [entry(90, FOLDER / "sha256d.cu"), entry(120, FOLDER / "aes_scratchpad.cu")]
    fatbin = real.write("both.fatbin", make_fatbin(entries))
    (event,) = real.trust(GOOD).run(loading(fatbin)).loads
    assert {trait["kernel"] for trait in event["mining_traits"]} == {"on_90", "on_120"}
    assert event["mining_traits"] == real.inspect(fatbin)[0]["mining_traits"]


def test_random_number_generators_are_not_marked(cuwarden, cuda_library):
    modules = cuwarden.inspect(cuda_library("curand"), "--kernels")
    assert sum(len(image["kernels"]) for m in modules for image in m["images"]) > 1000
    assert [trait for module in modules for trait in module.get("mining_traits", [])] == []


def modules_naming(library, section_name, pattern):
    """Unpacks one image of each fatbin, in a fraction of the time that `inspect` would take."""
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        section = elf_sections(content)[section_name]
        offset = section.offset
        while offset < section.offset + section.size:
            fatbin = fatbin_at(content, offset)
            offset += len(fatbin)
            if re.search(pattern, image_of(fatbin_entries(fatbin)[0])):
                yield fatbin


@pytest.mark.parametrize(
    ("library", "section", "routine"),
    [
        # It XORs bytes, and holds some in registers that other branches use for strides.
        ("torch/lib/libtorch_cuda.so", ".nv_fatbin", rb"xor_sum_functorIh"),
        # It compares by XORs, and all its addresses depend on one byte of its settings.
        ("nvidia/nccl/lib/libnccl.so.2", "__nv_relfatbin", rb"ReduceScatter_MinMax_u8_COLLNET"),
    ],
    ids=["PyTorch", "NCCL"],
)
def test_reductions_of_bytes_are_not_table_look_ups(cuwarden, library, section, routine):
    need(ENVIRONMENT, "the frameworks")
    fatbins = list(modules_naming(site_packages() / library, section, routine))
    assert fatbins
    for fatbin in fatbins:
        (module,) = cuwarden.inspect(cuwarden.write("stock.fatbin", fatbin))
        assert module.get("mining_traits") is None
