"""Both stages of the Containerfile, as `podman build` runs them. It needs Debian's archive."""

import subprocess

import pytest
from agents import own_cgroup
from harness import FOREIGN, GOOD, ROOT
from runtimes import Podman

pytestmark = pytest.mark.slow
LIMITS = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]


def test_it_builds_from_a_bare_debian(tmp_path):
    # Debian makes its own container image in this way, and a registry may be out of reach.
    base = ["mmdebstrap", "--quiet", "--variant=minbase", "bookworm", tmp_path / "debian.tar"]
    subprocess.run(base, check=True)
    with own_cgroup() as cgroup, Podman(cgroup) as podman:
        podman.call("import", tmp_path / "debian.tar", "docker.io/library/debian:12").succeeded()
        options = [f"--cgroup-parent={podman.cgroup}", *LIMITS]
        build = ["build", "--pull=never", "--network=host", *options, "-t", "cuwarden", ROOT]
        podman.call(*build, timeout=3600).succeeded()
        volumes = [f"--volume={path}:{path}" for path in (tmp_path, GOOD, FOREIGN)]
        run = ["run", "--rm", "--network=none", *options, *volumes, "cuwarden"]
        podman.call(*run, "scan", GOOD, "--workload", "w", "-o", tmp_path / "w").succeeded()
        result = podman.call(*run, "verify", GOOD, FOREIGN, "--baseline", tmp_path / "w")
    assert result.status == 1 and "1 known, 1 unknown" in result.err
