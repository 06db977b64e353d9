"""Trust in code for the library that made it, against NVIDIA's driver library."""

import shutil
import sys
from pathlib import Path

import pytest
from formats import elf_sections, fatbin_entries, flip_bit, make_fatbin
from harness import (
    BUILD,
    FIXTURES,
    GOOD,
    HERE,
    INPUTS,
    NOBODY,
    NOT_PERMITTED,
    PROGRAM,
    digest_of,
    json_lines,
    loading,
    need,
    python,
)
from nvrtc import compile_source

GENERATOR = BUILD / "tests/libgenerator.so"
WHY = ["--by", "ada", "--reason", "it fuses operators"]
KERNEL = """.version 8.0
.target sm_90
.address_size 64
.visible .entry {}() {{ .reg .b32 r; mov.b32 r, {}; ret; }}
"""


def fusion(warden, value, name="fusion"):
    return warden.write(f"{name}-{value}.ptx", KERNEL.format(name, value))


def generating(library, *files, before="pass"):
    return python(
        f"""
        library = ctypes.CDLL("{library}")
        {before}
        for name in sys.argv[1:]: print(library.generate(read(name)))
        """,
        *files,
    )


def approve(warden, *arguments):
    return warden("baseline", "approve", warden.baseline, "--generator", *WHY, *arguments)


@pytest.fixture
def library(real):
    """An approved generator."""
    copy = Path(shutil.copy(GENERATOR, real.folder))
    approve(real.trust(GOOD), copy).succeeded()
    return copy


def test_only_the_generators_own_loads_are_generated(real, library):
    modules = [fusion(real, 1), fusion(real, 2), GOOD]
    result = real.run(generating(library, *modules), "--enforce", "--error-exitcode", "9")
    assert result.succeeded().verdicts == ["generated", "generated", "known"]
    assert NOT_PERMITTED not in result.answers
    assert result.events[0]["caller"] == str(library)
    assert result.events[0]["generator"] == digest_of(library)
    assert result.err.count(f"generated: {library}") == 1
    assert result.summary.endswith("1 known, 2 generated; no findings")

    # The same bytes, in the same process, but through ctypes.
    both = generating(library, modules[0], before="print(load(read(sys.argv[1])))")
    result = real.run(both, "--enforce")
    assert result.verdicts == ["unknown", "generated"]
    assert result.answers[0] == NOT_PERMITTED
    assert "ffi" in result.events[0]["caller"] or "python" in result.events[0]["caller"]
    assert real.verify(modules[0]).verdicts == ["unknown"]


def test_a_finding_names_its_caller_before_any_approval(real):
    (event,) = real.trust(GOOD).run(generating(GENERATOR, fusion(real, 1))).events
    assert (event["verdict"], event["caller"]) == ("unknown", str(GENERATOR))


def test_code_from_a_file_is_not_generated(real, library):
    workload = f"""
        library = ctypes.CDLL("{library}")
        library.generate_from_path(sys.argv[1].encode())
        with open(sys.argv[1]) as file:
            mapped = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE)
        library.generate(ctypes.byref(ctypes.c_char.from_buffer(mapped)))
    """
    result = real.run(python(workload, fusion(real, 1)))
    assert [event["module"]["origin"] for event in result.events] == ["path", "mapping"]
    assert result.verdicts == ["unknown", "unknown"]
    assert "it came from a file" in result.err


def test_modified_compares_only_with_modules_from_files(real, library):
    real.learn(loading(fusion(real, 1)), "--append").succeeded()
    real.scan(fusion(real, 1, "shipped"), "--append").succeeded()
    modules = [fusion(real, 2), fusion(real, 2, "shipped")]
    assert real.run(generating(library, *modules)).verdicts == ["generated", "modified"]
    assert real.run(loading(*modules)).verdicts == ["modified", "modified"]


def test_mining_traits_end_the_trust(real, library, cuda_library):
    source = (HERE / "proof_of_work/sha256d.cu").read_text()
    options = ["-arch=sm_90", f"-I{HERE}/proof_of_work", "-DKERNEL=fusion_7"]
    miner = real.write(
        "m.ptx", compile_source(cuda_library("nvrtc"), source, "k.cu", "ptx", options)
    )
    result = real.run(generating(library, miner), "--enforce")
    assert (result.verdicts, result.answers) == (["unknown"], [NOT_PERMITTED])
    assert {trait["kernel"] for trait in result.events[0]["mining_traits"]} == {"fusion_7"}


def test_what_cannot_be_read_or_is_revoked_is_not_generated(real, library):
    revoked = fusion(real, 1)
    real("baseline", "revoke", real.baseline, revoked, *WHY).succeeded()
    opaque = bytearray(make_fatbin(fatbin_entries(GOOD.read_bytes())[:1]))
    opaque[16] = 8  # The kind of the first entry: NVVM IR.
    modules = [revoked, real.write("text", "no module"), real.write("ir.fatbin", bytes(opaque))]
    result = real.run(generating(library, *modules))
    assert result.verdicts == ["revoked", "unreadable", "unknown"]
    assert "cannot be searched for mining traits" in result.events[2]["reason"]


def test_the_generator_is_its_digest_not_its_path(real, library):
    moved = shutil.copy(library, real.folder / "elsewhere.so")
    assert real.run(generating(moved, fusion(real, 1))).verdicts == ["generated"]
    library.write_bytes(library.read_bytes() + b"\0")
    (event,) = real.run(generating(library, fusion(real, 1))).events
    assert event["verdict"] == "unknown"
    assert event["reason"].endswith("its caller is not the approved build of that generator")


def test_a_file_that_takes_the_callers_name_does_not_count(real, library):
    other = real.write("other.so", library.read_bytes() + b"\0")
    swap = f"os.rename('{library}', '{other}')"
    assert real.run(generating(other, fusion(real, 1), before=swap)).verdicts == ["unknown"]


def test_a_program_can_be_a_generator_and_needs_no_root(public):
    client = shutil.copy(BUILD / "tests/client-lazy", public.folder / "program")
    approve(public, client).succeeded()
    module = public.write("long.ptx", KERNEL.format("fusion", 1) + 5000 * " ")
    line = [public.folder / PROGRAM.name, *public.run_line([client, module])[1:]]
    # The program's copy of the module reaches into its .bss, which no file backs.
    assert public.plain(line, **NOBODY).verdicts == ["unknown", *["generated"] * 4, "unknown"]


def test_an_approval_ends(real, library):
    def reason():
        (event,) = real.run(generating(library, fusion(real, 1))).events
        assert event["verdict"] == "unknown"
        return event["reason"]

    assert "run out already" in approve(real, library, "--until", "2020-01-01").succeeded().err
    assert reason().endswith("the approval of its generator has run out")
    approve(real, library).succeeded()
    revoked = real("baseline", "revoke", real.baseline, digest_of(library), *WHY).succeeded()
    assert f"that is the generator {library}" in revoked.err
    assert reason().endswith("its generator was revoked")
    approve(real, library).refused(2, "was revoked")
    approve(real, "--undo", digest_of(library)[:20]).succeeded()
    assert "generators" not in real.records()[0]
    approve(real, "--undo", library).refused(2, "is no generator")


def test_reviewers_see_generators(real):
    before = shutil.copy(real.trust(GOOD).baseline, real.folder / "before")
    approve(real, GENERATOR).succeeded()
    digest = digest_of(GENERATOR)
    assert f"generator   {digest}" in real("baseline", "show", real.baseline).out
    diff = real("baseline", "diff", before, real.baseline, "--exit-code")
    assert diff.status == 1
    assert f"Trusts all code generated by {GENERATOR}, {digest}, by ada" in diff.out
    change = json_lines(real("baseline", "diff", real.baseline, before, "--json").out)[-1]
    assert (change["type"], change["change"], change["digest"]) == ("generator", "removed", digest)

    merged = real.folder / "merged"
    real("baseline", "merge", before, real.baseline, "-o", merged).succeeded()
    assert [each["digest"] for each in real.records(merged)[0]["generators"]] == [digest]
    assert "1 approval of the old" in real.scan(GOOD).succeeded().err


def mapped(name):
    """A library that this process uses."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return next(Path(line.split()[-1]) for line in lines if name in line)


def test_libraries_that_load_anything_are_refused_under_any_name(real, cuda_library):
    from cuda.bindings import driver

    bindings = Path(driver.__file__).parent
    conduits = [
        (cuda_library("cudart"), "the CUDA runtime"),
        (need(INPUTS / "cuda-11.8/lib/libcudart.so.11.0", "CUDA 11"), "the CUDA runtime"),
        (real.driver, "the CUDA driver"),
        (mapped("libffi"), "a foreign function interface"),
        (Path(sys.executable), "it is a"),
        (mapped("libc.so"), "the C library"),
        (cuda_library("nvrtc"), "it compiles whatever"),
        (cuda_library("nvJitLink"), "it compiles whatever"),
        *[(file, "cuda-bindings") for file in bindings.rglob("*driver.*.so")],
    ]
    assert any(bindings in file.parents for file, _ in conduits)
    before = real.trust(GOOD).baseline.read_bytes()
    for number, (file, words) in enumerate(conduits):
        alias = real.folder / f"libfusion{number}.so"
        alias.symlink_to(file)
        approve(real, GENERATOR, alias).refused(2, words, "cannot be a generator")
    approve(real, FIXTURES / "sm_90.cubin").refused(2, "not a shared library")
    approve(real, digest_of(GENERATOR)).refused(2, "give its file")
    approve(real, "alert:1").refused(2, "give its file")
    approve(real, "absent.so").refused(2, "absent.so")
    assert real.baseline.read_bytes() == before


def test_a_real_generator_is_accepted(real, cuda_library):
    assert "warning" not in approve(real.trust(GOOD), cuda_library("cufft")).succeeded().err


@pytest.mark.parametrize("is_same", [True, False])
def test_a_generator_that_is_installed_again_needs_no_root(public, is_same):
    approved = Path(shutil.copy(GENERATOR, public.folder / "new.so"))
    approve(public, approved).succeeded()
    code = GENERATOR.read_bytes()
    text = elf_sections(code)[".text"]
    # What the process runs differs in an instruction that it never gets to.
    public.write("used.so", code if is_same else flip_bit(code, ".text", text.size - 1))
    script = (
        "import ctypes, os; library = ctypes.CDLL('./used.so'); os.rename('new.so', 'used.so')\n"
    )
    script += f"library.generate({KERNEL.format('fusion', 1).encode()})"
    line = public.run_line([need("/usr/bin/python3", "the system's Python"), "-c", script])
    result = public.plain(["./cuwarden", *line[1:]], **NOBODY).succeeded()
    assert result.verdicts == ["generated" if is_same else "unknown"]


def test_the_agent_trusts_a_generator_that_is_installed_again(agent):
    library = shutil.copy(GENERATOR, agent.warden.folder)
    agent.warden.baseline = agent.baselines / "train.baseline"
    approve(agent.warden, library).succeeded()
    again = f"os.rename('{shutil.copy(GENERATOR, agent.warden.folder / 'new.so')}', '{library}')"
    command = generating(library, fusion(agent.warden, 1), before=again)
    command[2] += "input()"
    job = agent.start("--default-workload", "train").spawn(command)
    (event,) = agent.wait_for(1)
    agent.warden.finish(job, "\n").succeeded()
    assert event["verdict"] == "generated"


def test_the_agent_sees_the_generator_behind_the_sensor_of_run(agent):
    agent.warden.baseline = agent.baselines / "train.baseline"
    approve(agent.warden, GENERATOR).succeeded()
    command = agent.warden.run_line(generating(GENERATOR, fusion(agent.warden, 1)))
    assert agent.start("--default-workload", "train").run(command).verdicts == ["generated"]
    assert agent.stop().verdicts == ["generated"]
