"""`explain` gives each kind of finding its cause, its evidence, and commands that work."""

import itertools
import mmap
import shutil
import struct
import subprocess

import pytest
from formats import (
    CUBIN_KIND,
    elf_sections,
    fatbin_at,
    fatbin_entries,
    fatbin_offsets,
    flip_bit,
    image_of,
)
from harness import (
    FIXTURES,
    FOREIGN,
    GOOD,
    HERE,
    INPUTS,
    PROGRAM,
    ROOT,
    digest_of,
    loading,
    need,
    python,
)
from nvrtc import compile_source
from runtimes import cgroup_path

DEMO = ROOT / "demo/modules"
CUBIN = FIXTURES / "sm_90.cubin"
WHY = ["--by", "platform-team", "--reason", "reviewed"]
PROOF_OF_WORK = HERE / "proof_of_work"
AS_LAYER_NORM = ["-arch=sm_90", f"-I{PROOF_OF_WORK}", "-DKERNEL=layer_norm", "-std=c++17"]


def scan_as(warden, name, workload, *arguments):
    warden("scan", *arguments, "--workload", workload, "-o", name).succeeded()
    return warden.folder / name


def follow(warden, explanation, words):
    """Runs the suggested command that has these words."""
    (command,) = [step["command"] for step in explanation["next"] if words in step["command"]]
    path = f"{PROGRAM.parent}:{warden.env['PATH']}"
    return warden.plain(["bash", "-c", command], env={**warden.env, "PATH": path, "USER": "oncall"})


def part_of_libtorch(warden, version):
    """The package with the first small modules of its library. The benchmark takes them all."""
    package = need(INPUTS / f"libtorch-{version}", f"libtorch {version}")
    with open(package / "lib/libtorch_cuda.so", "rb") as file:
        library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    fatbins = (fatbin_at(library, offset) for offset in fatbin_offsets(library))
    modules = list(itertools.islice((f for f in fatbins if len(f) < 2 << 20), 20))
    offsets = [0, *itertools.accumulate(map(len, modules[:-1]))]
    shutil.copytree(package / "conda-meta", warden.folder / version / "conda-meta")
    return warden.write(f"{version}/lib/libtorch_cuda.so", b"".join(modules)), offsets


def test_an_upgrade_of_libtorch(real):
    part_of_libtorch(real, "2.5.1-generic")
    library, offsets = part_of_libtorch(real, "2.6.0")
    real.scan("2.5.1-generic").succeeded()
    result = real.run(python(f"load_mapped('{library}', {offsets})")).succeeded()
    changed = result.verdicts.count("modified")
    assert changed > 4

    # Until there is a baseline of the new release, nothing shows that it is one.
    alert = next(alert["id"] for alert in real.alerts() if alert["kind"] == "modified")
    assert real.explain(alert)[0]["causes"] == {"tampering_or_rebuild": changed}
    assert "usual for an upgrade" in real("explain", alert).out

    new = scan_as(real, "new.baseline", "train", "2.6.0", "--release", "spring")
    summary, first, *_ = real.explain(alert, "--baseline", new)
    assert summary["causes"] == {"update": changed}
    (holder,) = first["known_in"]
    assert (holder["source"]["package"], holder["source"]["version"]) == ("libtorch", "2.6.0")
    assert (holder["release"], first["nearest"]["source"]["version"]) == ("spring", "2.5.1")
    assert "libtorch 2.5.1 → 2.6.0" in follow(real, first, "baseline diff").succeeded().out


@pytest.fixture
def curand(real):
    """A copy of a real library, and a place in it that holds an instruction."""
    original = need(INPUTS / "cuda-11.8/lib/libcurand.so.10", "CUDA 11.8")
    content = original.read_bytes()
    library = real.write("libcurand.so", content)
    real.scan(library).succeeded()
    modules = real.inspect(library)
    module = min((m for m in modules if m["size"] > 1 << 20), key=lambda module: module["size"])
    entries = fatbin_entries(fatbin_at(content, module["offset"]))
    index = max(i for i, entry in enumerate(entries) if entry.header[0] == CUBIN_KIND)
    cubin = image_of(entries[index])
    section = [name for name in elf_sections(cubin) if name.startswith(".text.")][-1]
    at = content.index(cubin, module["offset"]) + elf_sections(cubin)[section].offset + 40
    change = {
        "image": f"{module['images'][index]['arch']} cubin",
        "section": section,
        "offset": 40,
        "symbol": section.removeprefix(".text."),
        "what": "1 bit differs",
    }
    return original, library, module, at, change


def test_one_bit_patched_in_a_real_library(real, curand):
    original, library, module, at, change = curand
    patched = bytearray(library.read_bytes())
    patched[at] ^= 1
    library.write_bytes(patched)
    real.run(python(f"load_library('{library}')")).succeeded()

    summary, explanation = real.explain(1)
    assert summary["causes"] == {"tampering_or_rebuild": 1}
    nearest = explanation["nearest"]
    assert (nearest["digest"], nearest["on_disk"]) == (module["digest"], "file_differs")
    assert (nearest["changed"], nearest["images"]) == ([change["symbol"]], [change["image"]])
    assert f"at offset {module['offset']}" in nearest["on_disk_reason"]
    assert "changes" not in nearest
    assert "1 modified" in follow(real, explanation, "verify").summary
    assert real.explain(1, "--original", original)[1]["nearest"]["changes"] == [change]
    assert "no file given" in real.explain(1, "--original", GOOD)[1]["notes"][0]

    summary, from_file = real.explain(library, "--baseline", real.baseline)
    assert summary["causes"] == {"tampering_or_rebuild": 1, "known": len(real.inspect(library)) - 1}
    assert from_file["nearest"]["changed"] == nearest["changed"]

    # A file that has been put right must not make it look like a patch in memory.
    library.write_bytes(original.read_bytes())
    nearest = real.explain(1)[1]["nearest"]
    assert (nearest["on_disk"], nearest["changes"]) == ("not_checked", [change])
    library.unlink()
    assert "No such file" in real.explain(1)[1]["nearest"]["on_disk_reason"]


def test_a_patch_made_only_in_memory(real, curand):
    _, library, module, at, change = curand
    workload = python(f"""
        section = elf_sections(read("{library}"))[".nv_fatbin"]
        base = ctypes.c_size_t.from_address(ctypes.CDLL("{library}")._handle).value
        byte = base + section.address + {at} - section.offset
        page = ctypes.c_void_p(byte - byte % mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE) == 0
        ctypes.c_uint8.from_address(byte).value ^= 1
        load_library("{library}")
    """)
    real.run(workload).succeeded()
    _, explanation = real.explain(1)
    nearest = explanation["nearest"]
    assert (explanation["cause"], nearest["digest"]) == ("tampering_or_rebuild", module["digest"])
    assert (nearest["on_disk"], nearest["changes"]) == ("only_in_memory", [change])
    assert explanation["toolchains"] == ["CUDA 11.8"]
    text = real("explain", 1).succeeded().out
    assert "only the copy in memory differs" in text
    assert "1 bit differs, from offset 0x28 of the code of" in text


def test_a_new_extension(real, cuda_home):
    source = real.write("op.cu", "__global__ void swish(float* x) { *x /= 1 + __expf(-*x); }")
    library = real.folder / "libop.so"
    flags = ["-Xcompiler=-fPIC", "-arch=sm_90", "-c"]
    subprocess.run([cuda_home / "bin/nvcc", *flags, source, "-o", real.folder / "op.o"], check=True)
    real.plain(["g++", "-shared", "op.o", "-o", library]).succeeded()
    real.trust(GOOD).run(python(f"load_mapped('{library}')"))

    _, explanation = real.explain(1)
    assert (explanation["cause"], explanation["kernels"]) == ("new_code", ["_Z5swishPf"])
    assert sorted(explanation["images"]) == ["sm_90 cubin", "sm_90 ptx"]
    assert explanation["toolchains"][0].startswith("CUDA 13.")
    assert explanation["module"]["path"] == str(library)
    assert "libffi" in explanation["module"]["caller"]
    assert "swish(float*)" in follow(real, explanation, "inspect").succeeded().out
    follow(real, explanation, "approve").succeeded()
    assert real.verify(library).verdicts == ["known"]


@pytest.mark.parametrize("kind", ["cubin", "ptx"])
def test_a_mining_style_kernel_with_an_innocent_name(real, cuda_library, kind):
    source = (PROOF_OF_WORK / "sha256d.cu").read_text()
    module = real.write(
        "op", compile_source(cuda_library("nvrtc"), source, "k.cu", kind, AS_LAYER_NORM)
    )
    real.trust(GOOD).run(loading(module)).succeeded()

    summary, explanation = real.explain(1)
    assert (summary["cause"], summary["alert"]["severity"]) == ("mining_traits", "critical")
    assert {trait["kernel"] for trait in explanation["module"]["mining_traits"]} == {"layer_norm"}
    assert "SHA-2" in real("explain", 1).out
    follow(real, explanation, "revoke").succeeded()
    assert real.run(loading(module)).verdicts == ["revoked"]
    assert real.explain(2)[0]["cause"] == "revoked"


def test_traits_of_kernels_that_the_baseline_has_do_not_count(real, cuda_library):
    source = (PROOF_OF_WORK / "sha256d.cu").read_text()
    source += 'extern "C" __global__ void plain(int* p) { *p = 1; }'
    cubin = compile_source(cuda_library("nvrtc"), source, "k.cu", "cubin", AS_LAYER_NORM)
    patches = [
        real.write(name, flip_bit(cubin, name, 8)) for name in (".text.plain", ".text.layer_norm")
    ]
    real.trust(real.write("trusted", cubin)).run(loading(*patches)).succeeded()
    causes = [real.explain(digest_of(patch))[0]["cause"] for patch in patches]
    assert causes == ["tampering_or_rebuild", "mining_traits"]


def test_a_wrong_declaration_is_found_among_the_baselines_that_the_store_has_seen(real):
    other = scan_as(real, "serve.baseline", "serve", DEMO / "model.fatbin")
    real("run", "--state", real.state, "--baseline", other, "--", "true").succeeded()
    other.unlink()
    real.trust(GOOD).run(loading(DEMO / "model.fatbin", DEMO / "model-rebuilt.fatbin"))
    summary, *explanations = real.explain(1)
    assert summary["causes"] == {"wrong_declaration": 2}
    holders = [(h["workload"], h["by_code"]) for e in explanations for h in e["known_in"]]
    assert sorted(holders) == [("serve", False), ("serve", True)]

    # What one baseline forbids is never excused by another.
    real("baseline", "revoke", real.baseline, DEMO / "model.fatbin", *WHY).succeeded()
    assert real.explain(1, "--baseline", real.baseline)[0]["causes"] == {"revoked": 2}


def test_an_upgrade_does_not_hide_a_patch(real):
    cubin = CUBIN.read_bytes()
    changed = [real.write(f"new/{i}", flip_bit(cubin, ".text.scale", i)) for i in range(9)]
    patch = real.write("patch", flip_bit(cubin, ".nv.global.init"))
    new = scan_as(real, "new.baseline", "train", "new")
    real.trust(CUBIN).run(loading(*changed, patch)).succeeded()
    summary, first, *rest = real.explain(1, "--baseline", new, "--original", CUBIN)
    assert summary["causes"] == {"tampering_or_rebuild": 1, "update": 9}
    assert (first["module"]["digest"], len(rest)) == (digest_of(patch), 1)
    (change,) = first["nearest"]["changes"]
    assert (change["section"], change["what"]) == (".nv.global.init", "1 bit differs")
    assert change["symbol"].encode() in cubin and first["nearest"]["changed"] == []
    assert len(real.explain(1, "--all")) == 11


def test_changed_ptx_is_quoted(real):
    real.scan(DEMO / "model.fatbin").succeeded()
    real.run(loading(DEMO / "model-tampered.fatbin")).succeeded()
    nearest = real.explain(1)[1]["nearest"]
    assert nearest["on_disk"] == "no_file"
    new, old = (struct.pack(">f", value).hex().upper() for value in (0.9, 0.999))
    assert nearest["changes"][1]["what"].index(new) < nearest["changes"][1]["what"].index(old)


def test_findings_that_are_no_mismatch(real):
    real.trust(GOOD)
    module = DEMO / "model.fatbin"
    real("baseline", "approve", real.baseline, module, "--until", "2020-01-01", *WHY)
    real.run(loading(module, real.write("junk", "no GPU code\0"))).succeeded()
    real.run([PROGRAM.parent / "tests/launcher-static", "true"])
    causes = {alert["kind"]: real.explain(alert["id"])[0]["cause"] for alert in real.alerts()}
    assert causes == {
        "unknown": "expired_approval",
        "unreadable": "unreadable",
        "uncovered": "uncovered",
    }


def test_it_says_what_it_could_not_look_at(real):
    real.trust(DEMO / "model.fatbin").run(loading(DEMO / "model-tampered.fatbin"))
    (evidence,) = (real.state / "evidence").iterdir()
    evidence.write_bytes(GOOD.read_bytes())
    (copy,) = (real.state / "baselines").iterdir()
    copy.unlink()
    real.trust(GOOD)
    _, explanation = real.explain(1)
    assert explanation["cause"] == "tampering_or_rebuild"
    assert "is damaged" in explanation["notes"][0]
    assert "has been replaced" in explanation["notes"][1]
    assert "update_weights" in real("explain", 1).out


def test_ways_to_name_a_module(real):
    real.trust(GOOD).run(loading(FOREIGN)).succeeded()
    digest = digest_of(FOREIGN)
    for name in (1, "alert:1", digest, digest[:11], digest[7:19].upper(), FOREIGN):
        explanation = real.explain(name)[1]
        assert (explanation["module"]["digest"], explanation["alert"]) == (digest, 1)
    for name in (GOOD, digest_of(GOOD)[:19]):
        assert real.explain(name)[0]["causes"] == {"known": 1}

    real("explain", 2).refused(2, "no alert 2")
    real("explain", "sha256:00000000").refused(2, "no alert in", "--state")
    real("explain", "absent.so").refused(2, "is not a file")
    real("explain", real.write("empty", "")).refused(2, "no GPU code")
    real("explain", 1, "--original", "absent").refused(2, "absent")
    real("explain", 1, "--baseline", GOOD).refused(2, "not a baseline")


def test_a_start_that_two_digests_share_is_refused(real):
    seen = {}
    ptx = (DEMO / "scanner-style.ptx").read_bytes()
    texts = (ptx + b"// %d\n" % number for number in range(10000))
    second = next(text for text in texts if seen.setdefault(digest_of(text)[:11], text) != text)
    start = digest_of(second)[:11]
    files = real.write("a", seen[start]), real.write("b", second)
    real.trust(GOOD).run(loading(*files)).succeeded()
    real("explain", start).refused(2, "2 digests", "more digits")
    real("baseline", "approve", real.baseline, f"alert:1:{start}", *WHY).refused(2, "exactly")


def test_a_file_with_no_baseline_or_store(cuwarden):
    assert cuwarden.explain(FOREIGN)[0]["cause"] == "mining_traits"
    _, explanation = cuwarden.explain(GOOD)
    assert "verdict" not in explanation and "no baseline" in explanation["notes"][0]
    assert not cuwarden.state.exists()


def test_the_file_of_a_container_is_read_only_while_its_process_runs(agent):
    warden, inner = agent.warden, agent.warden.folder / "inner"
    agent.allow("train", CUBIN)
    agent.start(config={"rules": [{"cgroup": cgroup_path(agent.cgroup), "workload": "train"}]})
    # On the host, the same path holds the patched module, which must not be taken for the job's.
    warden.write("inner/libop.so", flip_bit(CUBIN.read_bytes(), ".text.scale"))
    workload = python(f"""
        with open("{inner}/libop.so", "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE)
        mapped[elf_sections(mapped)[".text.scale"].offset] ^= 1
        load(ctypes.addressof(ctypes.c_char.from_buffer(mapped)))
        input()
    """)
    script = f'mount -t tmpfs own {inner} && cp {CUBIN} {inner}/libop.so && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *workload]
    job = agent.spawn(command, group=f"docker-{'c' * 64}.scope")
    agent.wait_for(1, "load")
    _, explanation = warden.explain(1, "--state", agent.state)
    assert explanation["process"]["container"]["id"] == "c" * 64
    assert explanation["nearest"]["on_disk"] == "only_in_memory"
    warden.finish(job, "\n").succeeded()
    nearest = warden.explain(1, "--state", agent.state)[1]["nearest"]
    assert nearest["on_disk"] == "not_checked" and "container" in nearest["on_disk_reason"]


def test_what_the_agent_found_undeclared(agent):
    baseline = agent.allow("train", GOOD)
    agent.start("--default-workload", "serve").run(
        loading(GOOD, FIXTURES / "twins.cubin", FOREIGN)
    ).succeeded()
    agent.wait_for(3, "undeclared")
    agent.stop()
    causes = {
        alert["severity"]: agent.warden.explain(alert["id"], "--state", agent.state)[0]["causes"]
        for alert in agent.alerts()
    }
    assert causes == {
        "critical": {"mining_traits": 1},
        "medium": {"undeclared": 1},
        "low": {"wrong_declaration": 1},
    }
    log = ["--events", agent.events_file, "--workload", "serve"]
    replayed = agent.warden("verify", *log, "--baseline", baseline)
    assert "3 modules checked: 1 known, 2 unknown" in replayed.summary
