"""After a scan alone, stock PyTorch gives no finding, and what is added to it does."""

import shutil
import signal

import pytest
from agents import Agent
from frameworks import CARDS, findings, generated_by, job, on_card, site_packages
from harness import digest_of, json_lines

OFFENCES = ["foreign_kernel", "user_jiterator_kernel", "flipped_bit_in_cublas"]
# The agent kills a moment after the load.
STOCK_THEN = """
import sys, offences, torch, torch_stock
torch_stock.run(seed=int(sys.argv[1]))
for name in sys.argv[2:]:
    print(int(getattr(offences, name)()), flush=True)
    if name == "user_jiterator_kernel":
        torch.ones(64).cuda().erfinv()
sys.stdin.read()
"""


def check_offence(name, event):
    if name == "foreign_kernel":
        assert event["kernels"]["names"] == ["gpu_check_foreign_kernel"]
    elif name == "user_jiterator_kernel":
        assert event["verdict"] == "unknown" and "from a user's source" in event["reason"]
    else:
        assert "/libcublas.so" in event["module"]["path"]


def check_generators(card, outcome):
    wanted = {"libcudnn_graph", "pytorch_operators", *(["libcublasLt"] if card != "a100" else [])}
    assert set(generated_by(outcome)) == wanted


@pytest.mark.parametrize("card", CARDS)
def test_under_run_with_enforcement(tmp_path, driver, stock, card):
    warden = on_card(tmp_path, driver, card, stock.baseline)
    result = warden.run(job(STOCK_THEN, 100 + CARDS.index(card), *OFFENCES), "--enforce")
    assert result.succeeded().answers == [0, 0, 0]
    check_generators(card, result)
    first, second, *rest = findings(result)
    for name, events in zip(OFFENCES, [[first], [second], rest], strict=True):
        assert events and {event["action"] for event in events} == {"denied"}
        for event in events:
            check_offence(name, event)


@pytest.mark.parametrize(("card", "offence"), list(zip(CARDS, reversed(OFFENCES), strict=True)))
def test_under_the_enforcing_agent(tmp_path, driver, stock, cgroup, card, offence):
    agent = Agent(on_card(tmp_path, driver, card), cgroup)
    shutil.copy(stock.baseline, agent.baselines)
    try:
        # It meets the driver only when PyTorch maps it.
        config = {"ring_buffer": "512MiB"}
        agent.start("--default-workload", "train", "--enforce", names_driver=False, config=config)
        process = agent.spawn(job(STOCK_THEN, 200 + CARDS.index(card), offence))
        assert process.wait(600) == -signal.SIGKILL, process.stderr.read()
        seen = agent.stop()
    finally:
        agent.close()
    check_generators(card, seen)
    assert findings(seen)[0]["action"] == "killed"
    for event in findings(seen):
        check_offence(offence, event)


def test_the_scan_says_what_it_trusts_and_what_it_leaves_to_a_person(cuwarden, stock):
    generators = cuwarden.records(stock.baseline)[0]["generators"]
    by_name = {each["path"].rpartition("/")[2].partition(".")[0]: each for each in generators}
    cudnn = {"libcudnn_graph", "libcudnn_engines_runtime_compiled"}
    assert set(by_name) == {"libcublasLt", "libtorch_cuda", *cudnn}
    torch = by_name["libtorch_cuda"]
    assert torch["digest"] == digest_of(site_packages() / "torch/lib/libtorch_cuda.so")
    assert (torch["how"], torch["package"], torch["kind"]) == ("scan", "torch", "pytorch_operators")
    assert "recorded as generators" in stock.err and "libcublasLt.so.13" in stock.err
    for target in ("triton", "jax_plugins/xla_cuda13/xla_cuda_plugin.so"):
        assert f"approve {stock.baseline} --generator {site_packages()}/{target} " in stock.err
    assert "only for PyTorch's own operators" in cuwarden("baseline", "show", stock.baseline).out
    # An earlier release would trust PyTorch in full if it found it in the list that it knows.
    stored = cuwarden.plain(["sh", "-c", 'zstdcat "$0" | head -n 1', stock.baseline])
    assert json_lines(stored.out)[0]["scoped_generators"] == [torch]
    assert torch not in json_lines(stored.out)[0]["generators"]


def test_generators_can_be_left_out_and_show_in_a_diff(cuwarden, stock):
    library = site_packages() / "nvidia/cudnn/lib/libcudnn_graph.so.9"
    assert "recorded" not in cuwarden.scan(library, "--no-generators").succeeded().err
    assert "generators" not in cuwarden.records()[0]
    without = cuwarden.baseline.rename(cuwarden.folder / "without")
    cuwarden.scan(library).succeeded()
    in_folder = shutil.copy(cuwarden.baseline, cuwarden.folder / "in-folder")
    diff = cuwarden("baseline", "diff", without, in_folder, "--exit-code")
    assert diff.status == 1 and f"{digest_of(library)}, as a scan found it" in diff.out

    cuwarden.plain(["tar", "-cf", "layer.tar", "-C", library.parent, library.name]).succeeded()
    assert "warning" not in cuwarden.scan("layer.tar").succeeded().err
    lines = json_lines(cuwarden("baseline", "diff", in_folder, cuwarden.baseline, "--json").out)
    assert "generator" not in {line["type"] for line in lines}


def test_an_approval_can_end_the_trust_that_a_scan_gave(cuwarden, stock):
    library = site_packages() / "nvidia/cudnn/lib/libcudnn_graph.so.9"
    shutil.copy(stock.baseline, cuwarden.baseline)
    ending = ["--generator", library, "--reason", "for now", "--until", "2999-01-31"]
    cuwarden("baseline", "approve", cuwarden.baseline, *ending).succeeded()
    generators = cuwarden.records()[0]["generators"]
    assert ["until" in each for each in generators if each["path"] == str(library)] == [True]


def test_taking_back_an_approval_leaves_what_the_scan_recorded(cuwarden, stock):
    shutil.copy(stock.baseline, cuwarden.baseline)
    library = site_packages() / "torch/lib/libtorch_cuda.so"
    for flags in (["--reason", "for TorchScript"], ["--undo"]):
        cuwarden(
            "baseline", "approve", cuwarden.baseline, "--generator", library, *flags
        ).succeeded()
    assert cuwarden.baseline.read_bytes() == stock.baseline.read_bytes()


def test_a_library_is_not_trusted_for_its_name_alone(cuwarden, cuda_library):
    shutil.copy(cuda_library("curand"), cuwarden.folder / "libcublasLt.so.13")
    cuwarden.scan("libcublasLt.so.13").succeeded()
    assert "generators" not in cuwarden.records()[0]


def test_torchscript_and_triton_are_not_pytorchs_own(tmp_path, driver, stock):
    warden = on_card(tmp_path, driver, "h100", stock.baseline)
    source = "def mix(a, b):\n    return (a * b + a).tanh() * b\n"
    code = f"""
import torch, user_triton
mix, values = torch.jit.CompilationUnit({source!r}).mix, torch.ones(64).cuda()
for _ in range(4):
    mix(values, values)
user_triton.run_unlearned()
"""
    fused, kernel = findings(warden.run(job(code)).succeeded())
    assert "TorchScript built it" in fused["reason"]
    assert kernel["kernels"]["names"] == ["softmax_rows"] and "can trust Triton" in kernel["reason"]


def test_bitsandbytes_is_not_taken_for_tampered_cublas(cuwarden, stock):
    cuwarden.scan(site_packages() / "nvidia/cu13/lib/libcublas.so.13").succeeded()
    library = sorted(site_packages().glob("bitsandbytes/libbitsandbytes_cuda13*.so"))[-1]
    assert set(cuwarden.verify(library).verdicts) == {"unknown"}


def test_warp_is_no_generator(cuwarden, stock):
    renamed = cuwarden.folder / "libfusion.so"
    renamed.symlink_to(site_packages() / "warp/bin/warp.so")
    shutil.copy(stock.baseline, cuwarden.baseline)
    approval = ["baseline", "approve", cuwarden.baseline, "--generator", renamed, "--reason", "no"]
    cuwarden(*approval).refused(2, "a runtime for users' kernels", "cannot be a generator")
