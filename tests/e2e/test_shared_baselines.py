"""`scan --without`, and the script that makes a baseline of stock wheels."""

import sys
from pathlib import Path

import pytest
from containers import installed_wheel, tar, zip_of
from frameworks import ENVIRONMENT
from harness import FIXTURES, GOOD, PROGRAM, ROOT, digest_of

MODEL = ROOT / "demo/modules/model.fatbin"
REBUILT = ROOT / "demo/modules/model-rebuilt.fatbin"
CUBIN = FIXTURES / "sm_35.cubin"
WHY = ["--by", "platform-team", "--reason", "reviewed"]


def shared(warden, name, *files):
    warden("scan", *files, "--workload", name, "-o", name).succeeded()
    return ["--without", name]


def test_only_what_is_trusted_by_its_digest_is_left_out(cuwarden):
    without = [*shared(cuwarden, "one", GOOD), *shared(cuwarden, "two", MODEL)]
    cuwarden("baseline", "approve", "one", CUBIN, *WHY, "--until", "2001-01-01").succeeded()
    files = [GOOD, MODEL, REBUILT, CUBIN]
    assert "left out 2 modules" in cuwarden.scan(*files, *without).succeeded().err
    assert set(cuwarden.sources()) == {digest_of(REBUILT), digest_of(CUBIN)}
    assert cuwarden.verify(*files, "--baseline", "one", "--baseline", "two").verdicts == [
        "known"
    ] * len(files)


def test_a_team_without_code_of_its_own_gets_an_empty_baseline(cuwarden):
    without = shared(cuwarden, "stock", GOOD)
    for path in (GOOD, cuwarden.write("train.py", "import torch")):
        assert "nothing is left" in cuwarden.scan(path, *without).succeeded().err
        (header,) = cuwarden.records()
        assert (header["workload"], header["modules"]) == ("train", 0)
    assert cuwarden.verify(GOOD, MODEL, "--baseline", "stock").verdicts == ["unknown", "known"]


def test_mistakes_change_nothing(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    cuwarden.scan(GOOD, "--without", "missing").refused(2, "missing")
    cuwarden.scan(GOOD, "--without", "train.baseline").refused(2, "the baseline to replace")
    assert list(cuwarden.sources()) == [digest_of(GOOD)]


def test_nothing_is_left_of_stock_pytorch(cuwarden, stock):
    (torch,) = ENVIRONMENT.glob("lib/*/site-packages/torch/lib")
    assert "and 1 generator" in cuwarden.scan(torch, "--without", stock.baseline).succeeded().err
    (header,) = cuwarden.records()
    assert "generators" not in header


@pytest.fixture
def stock_script(cuwarden):
    folders = [PROGRAM.parent, Path(sys.executable).parent, cuwarden.env["PATH"]]
    cuwarden.env["PATH"] = ":".join(map(str, folders))
    cuwarden.env["TMPDIR"] = str(cuwarden.write_tree("tmp", {"kept": ""}))

    def run(pins, *flags):
        script = ROOT / "packaging/stock-baseline"
        result = cuwarden.plain([script, *flags, cuwarden.write("list", pins).name])
        assert [file.name for file in (cuwarden.folder / "tmp").iterdir()] == ["kept"]
        return result

    return run


def test_the_script_scans_real_wheels(cuwarden, stock_script):
    result = stock_script("torchvision==0.29.2  # Its operators.\n\nnvidia-nvtx==13.2.86\n")
    assert "nvidia-nvtx==13.2.86 has no GPU code" in result.succeeded().err
    header, *modules = cuwarden.records("stock.baseline")
    assert header["workload"] == "stock" and "altered_files" not in header
    sources = [source for module in modules for source in module["sources"]]
    assert {(s["package"], s["version"]) for s in sources} == {("torchvision", "0.29.2")}
    assert all(source["path"].startswith("torchvision-0.29.2-") for source in sources)


def test_the_script_takes_only_wheels_and_keeps_revocations(cuwarden, stock_script):
    def wheel(python, module):
        info = {
            "ops-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: ops\nVersion: 1\n",
            "ops-1.dist-info/WHEEL": "Wheel-Version: 1.0\n",
        }
        files = installed_wheel("ops", "1", {"op.so": module.read_bytes(), **info})
        cuwarden.write(f"index/ops-1-{python}-none-any.whl", zip_of(files))

    wheel("cp312", GOOD)
    wheel("cp313", MODEL)
    setup = f"open({str(cuwarden.folder / 'ran')!r}, 'w')".encode()
    source = cuwarden.write("index/source-1.tar.gz", tar({"source-1/setup.py": setup}, "gz"))
    cuwarden.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(source.parent)}
    cuwarden("baseline", "revoke", "train.baseline", CUBIN, "--workload", "train", *WHY).succeeded()

    result = stock_script(
        "# Ours\r\nops == 1\r\n".encode("utf-16"),
        "-w",
        "train",
        "-s",
        "5",
        "-p",
        "3.12",
        "-p",
        "3.13",
    )
    assert "2 modules added" in result.succeeded().out
    assert cuwarden.records()[0]["serial"] == 5
    assert cuwarden.verify(MODEL, CUBIN, GOOD).verdicts == ["known", "revoked", "known"]

    before = cuwarden.baseline.read_bytes()
    for pins, flags, words in [
        ("\ufeffsource==1", ["-w", "train", "-s", "6"], "cannot download a wheel of source==1"),
        (str(source), ["-w", "train", "-s", "6"], "is not NAME==VERSION"),
        ("ops==1", ["-w", "train"], "has a serial"),
        ("ops==1", ["-o", "train.baseline"], "no baseline of the workload stock"),
        ("ops==1", ["-o", "index"], "it is a folder"),
    ]:
        result = stock_script(pins, *flags)
        assert result.status == 2 and words in result.summary
    assert cuwarden.baseline.read_bytes() == before and not (cuwarden.folder / "ran").exists()
