"""The stages of the Containerfile, as `podman build` runs them. It needs Debian's archive."""

import subprocess

import pytest
from agents import own_cgroup
from harness import BUILD, FOREIGN, GOOD, ROOT, Warden
from postgres import Fleet
from runtimes import Podman

pytestmark = pytest.mark.slow
DEBIAN = "docker.io/library/debian:12"
LIMITS = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    # Debian makes its own container image in this way, and a registry may be out of reach.
    base = tmp_path_factory.mktemp("base") / "debian.tar"
    subprocess.run(["mmdebstrap", "--quiet", "--variant=minbase", "bookworm", base], check=True)
    with own_cgroup() as cgroup, Podman(cgroup) as podman:
        podman.call("import", base, DEBIAN).succeeded()
        podman.call("tag", DEBIAN, f"{DEBIAN}-slim").succeeded()
        podman.options = [f"--cgroup-parent={podman.cgroup}", *LIMITS]
        yield podman


def build(podman, *flags):
    options = ["--pull=never", "--network=host", *podman.options, *flags]
    podman.call("build", *options, ROOT, timeout=3600).succeeded()


def test_it_builds_from_a_bare_debian(podman, tmp_path):
    build(podman, "-t", "cuwarden")
    volumes = [f"--volume={path}:{path}" for path in (tmp_path, GOOD, FOREIGN)]
    run = ["run", "--rm", "--network=none", *podman.options, *volumes, "cuwarden"]
    podman.call(*run, "scan", GOOD, "--workload", "w", "-o", tmp_path / "w").succeeded()
    result = podman.call(*run, "verify", GOOD, FOREIGN, "--baseline", tmp_path / "w")
    assert result.status == 1 and "1 known, 1 unknown" in result.err
    without_fleet = podman.call(*run, "fleet", "nodes", "--database", "postgresql://127.0.0.1")
    without_fleet.refused(2, "needs the program /usr/bin/cuwarden-fleet")


def test_the_fleets_container_image_reaches_a_database(podman, database, tmp_path):
    # The test above has the first stage, so what that would install is handed in.
    stage = tmp_path / "stage"
    install = ["cmake", "--install", BUILD, "--strip", "--prefix", stage / "installed/usr"]
    subprocess.run(install, check=True, capture_output=True)
    (stage / "installed/usr/bin/cuwarden-fleet").rename(stage / "cuwarden-fleet")
    handed_in = ["--build-arg=BUILDER=scratch", f"--build-context=build={stage}"]
    build(podman, *handed_in, "--target=fleet", "-t", "fleet")
    with Fleet(Warden(tmp_path), database) as fleet:
        url = fleet.url("admin") + "?sslmode=verify-full&sslrootcert=/ca.crt"
        flags = ["--network=host", "--read-only", "--cap-drop=all", *podman.options]
        run = ["run", "--rm", *flags, f"--volume={database.ca_file}:/ca.crt:ro"]
        podman.call(*run, "fleet", "fleet", "init", "--database", url).succeeded()
        assert fleet.sql("SELECT count(*) FROM cuwarden.settings") == "1"
    assert podman.call(*run, "--entrypoint=id", "fleet", "-u").out == "60917\n"
