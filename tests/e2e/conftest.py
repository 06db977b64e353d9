"""Finds the program and the real things that it is tested against."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from agents import Agent, own_cgroup
from frameworks import ENVIRONMENT
from harness import CLIENT, GOOD, HERE, INPUTS, PROGRAM, ROOT, STANDIN, Warden, need, need_root
from nvrtc import compile_source
from ocsf import OcsfAgent
from postgres import Fleet, PgBouncer, PostgreSQL

DRIVER_VERSIONS = ["575", "590", "595"]

# A background job starts with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"only GPU tests may be skipped in CI: {report.longrepr}"
    return report


def real_driver(version):
    return need(INPUTS / f"driver-{version}/cuda-compat/libcuda.so.1", f"driver {version}")


@pytest.fixture(scope="session")
def driver():
    return real_driver("590")


@pytest.fixture(params=DRIVER_VERSIONS)
def each_driver(request):
    return real_driver(request.param)


@pytest.fixture(scope="session")
def cuda_home():
    finder = [sys.executable, "-I", ROOT / "tests/gpu/gpucheck/toolkit.py"]
    if toolkit := subprocess.check_output(finder, text=True).strip():
        return Path(toolkit)
    from_wheels = next(INPUTS.glob("venv/lib/*/site-packages/nvidia/cu13"), INPUTS / "absent")
    return need(from_wheels, "the CUDA toolkit")


@pytest.fixture(scope="session")
def cuda_library(cuda_home):
    def find(name):
        found = sorted(cuda_home.glob(f"lib*/lib{name}.so.*"))
        return need(found[0] if found else INPUTS / "absent", f"lib{name}").resolve()

    return find


@pytest.fixture(scope="session")
def cuobjdump():
    return need(INPUTS / "cuobjdump/bin/cuobjdump", "cuobjdump")


@pytest.fixture
def cuwarden(tmp_path):
    """For commands that need no driver."""
    return Warden(tmp_path)


@pytest.fixture
def real(tmp_path, driver):
    """Workloads find NVIDIA's driver library."""
    return Warden(tmp_path, driver)


@pytest.fixture
def simulated(tmp_path, driver):
    """Workloads find NVIDIA's driver library and a simulated H100, so their loads succeed."""
    return Warden(tmp_path, driver, "h100")


@pytest.fixture
def standin(tmp_path):
    """Workloads find the demo's stand-in, for what no real driver does."""
    return Warden(tmp_path, STANDIN)


@pytest.fixture
def temporary():
    """For TMPDIR. A run as root passes over one that other users cannot enter."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def public(driver):
    """A folder that any user can reach, with the program, a client and the real driver."""
    need_root()
    with tempfile.TemporaryDirectory() as name:
        for file in (PROGRAM, CLIENT, GOOD, driver):
            shutil.copy(file, name)
        os.chmod(name, 0o777)
        warden = Warden(Path(name), Path(name) / driver.name).trust(GOOD)
        warden.env.pop("TMPDIR", None)
        warden.state = Path(name) / "state"
        warden.env["CUWARDEN_STATE"] = str(warden.state)
        yield warden


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    """The outcome of a scan of the frameworks, with its `baseline`."""
    need_root()
    warden = Warden(tmp_path_factory.mktemp("stock"))
    scanned = warden.scan(need(ENVIRONMENT, "the frameworks")).succeeded()
    scanned.baseline = warden.baseline
    return scanned


@pytest.fixture(scope="session")
def proof_of_work(tmp_path_factory, cuda_library):
    """A cubin in the style of Bitcoin's, under an innocent name. It is loaded, and never run."""
    folder = HERE / "proof_of_work"
    options = ["-arch=sm_90", f"-I{folder}", "-DKERNEL=fused_layer_norm", "-std=c++17"]
    source = (folder / "sha256d.cu").read_text()
    path = tmp_path_factory.mktemp("proof-of-work") / "layer_norm.cubin"
    path.write_bytes(compile_source(cuda_library("nvrtc"), source, "k.cu", "cubin", options))
    return path


@pytest.fixture
def cgroup():
    with own_cgroup() as folder:
        yield folder


def prepared(agent):
    """Not yet started. Workload "train" may load GOOD."""
    agent.allow("train", GOOD)
    yield agent
    # The agent cannot end while a probe waits for a job's page.
    (agent.cgroup / "cgroup.kill").write_text("1")
    agent.close()


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with PostgreSQL(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def fleet(real, postgres, tmp_path_factory):
    """Its schema is made, and every command reaches it through PgBouncer."""
    with (
        PgBouncer(tmp_path_factory.mktemp("pooler"), postgres) as pooler,
        Fleet(real, postgres, pooler) as made,
    ):
        yield made.init()


@pytest.fixture
def nodes(tmp_path, driver):
    """Makes agents that are not yet started, each with its own folder, cgroup and `name`."""
    with contextlib.ExitStack() as stack:

        def make(name):
            (tmp_path / name).mkdir()
            node = Agent(Warden(tmp_path / name, driver), stack.enter_context(own_cgroup()))
            node.name = name
            node.allow("train", GOOD)
            stack.callback(node.close)
            stack.callback((node.cgroup / "cgroup.kill").write_text, "1")
            return node

        yield make


@pytest.fixture
def agent(real, cgroup):
    yield from prepared(Agent(real, cgroup))


@pytest.fixture
def ocsf_agent(real, cgroup):
    yield from prepared(OcsfAgent(real, cgroup))


@pytest.fixture
def small_disk(tmp_path, cgroup):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m,mode=700", "none", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
