"""Each installed form does the main job, far from the checkout."""

import shutil
import subprocess

import pytest
from containers import oci_layout
from harness import BUILD, FOREIGN, GOOD, ROOT, loading, need
from runtimes import Podman


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    succeed(ROOT / "scripts/package", folder)
    return folder


@pytest.fixture(scope="module")
def unpacked(packages, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("any where")
    succeed("tar", "-C", prefix, "--strip-components=1", "-xzf", *packages.glob("*.tar.gz"))
    return prefix


def does_the_main_job(real, prefix):
    program = prefix / "bin/cuwarden"
    assert real.plain([program, "--version"]).out == real("--version").out
    learn = [program, "learn", "--workload", "train", "-o", real.baseline, "--", *loading(GOOD)]
    real.plain(learn).succeeded()
    run = [program, *real.run_line(loading(GOOD, FOREIGN))[1:]]
    assert real.plain(run).succeeded().verdicts == ["known", "unknown"]


def test_the_tarball(real, unpacked):
    does_the_main_job(real, unpacked)


def test_the_tarball_has_the_fleets_program(real, unpacked, fleet):
    real.trust(GOOD).run(loading(FOREIGN)).succeeded()
    send = [unpacked / "bin/cuwarden", "fleet", "send", "--once"]
    real.plain(send, env=fleet.env("node")).succeeded()
    assert len(fleet.alerts()) == 1


def test_the_deb_installs_and_keeps_a_changed_configuration(real, packages, tmp_path):
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = [
        "dpkg",
        f"--root={root}",
        "--force-script-chrootless,not-root,bad-path",
        "--log=/dev/null",
    ]
    succeed(*dpkg, "--install", *packages.glob("*.deb"))
    does_the_main_job(real, root / "usr")
    assert (root / "usr/lib/systemd/system/cuwarden.service").exists()
    (root / "etc/cuwarden/agent.yaml").write_text("enforce: true\n")
    settings = root / "etc/cuwarden/fleet.env"
    settings.write_text("PGPASSWORD=secret\n")
    succeed(*dpkg, "--install", *packages.glob("*.deb"))
    succeed(*dpkg, "--remove", "cuwarden")
    assert (root / "etc/cuwarden/agent.yaml").read_text() == "enforce: true\n"
    assert settings.read_text() == "PGPASSWORD=secret\n" and settings.stat().st_mode & 0o077 == 0
    assert not (root / "usr/bin/cuwarden").exists()


def test_a_build_from_a_git_url(real, tmp_path):
    clone = tmp_path / "clone"
    # A repository of what is here now, whether or not that is committed.
    origin = ["git", f"--git-dir={tmp_path}/origin", f"--work-tree={ROOT}"]
    succeed("git", "init", "--bare", tmp_path / "origin")
    succeed(*origin, "add", "--all")
    succeed(*origin, "-c", "user.name=test", "-c", "user.email=test", "commit", "-m", "All")
    succeed("git", "clone", f"file://{tmp_path}/origin", clone)
    succeed("env", "-u", "CUWARDEN_BUILD", clone / "scripts/build")
    succeed("cmake", "--install", clone / "build", "--prefix", tmp_path / "prefix")
    shutil.rmtree(clone)
    does_the_main_job(real, tmp_path / "prefix")


def test_the_container_image(real, cgroup, tmp_path):
    # The first stage needs a registry, so what it would install is handed in.
    succeed("cmake", "--install", BUILD, "--prefix", tmp_path / "stage/installed/usr")
    real.scan(GOOD).succeeded()
    with Podman(cgroup) as podman:
        stage = f"--build-context=build={tmp_path / 'stage'}"
        podman.call("build", "--build-arg=BUILDER=scratch", stage, "-t", "cw", ROOT).succeeded()
        limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024", "--network=none"]
        volumes = [f"--volume={path}:{path}:ro" for path in (tmp_path, GOOD, FOREIGN)]
        run = ["run", "--rm", f"--cgroup-parent={podman.cgroup}", *limits, *volumes, "cw"]
        result = podman.call(*run, "verify", GOOD, FOREIGN, "--baseline", real.baseline)
    assert result.status == 1 and "1 known, 1 unknown" in result.err


def test_the_man_page_has_every_command(unpacked, cuwarden):
    page = unpacked / "share/man/man1/cuwarden.1"
    groff = need(shutil.which("groff"), "groff")
    done = subprocess.run([groff, "-man", "-ww", "-Tascii", "-P-cbou", page], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    for words in ("cuwarden agent", "--allow-unsigned", "cuwarden baseline sign", "--key FILE"):
        assert words in done.stdout.decode()


COMPLETIONS = [
    ("ag", "agent"),
    ("baseline si", "sign"),
    ("baseline diff --ex", "--exit-code"),
    ("agent --enforce --allow", "--allow-unsigned"),
]


@pytest.mark.parametrize(("typed", "expected"), COMPLETIONS)
def test_completions(unpacked, typed, expected, tmp_path):
    share, words = unpacked / "share", ["cuwarden", *typed.split()]
    bash = (
        'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _cuwarden; echo "${COMPREPLY[@]}"'
    )
    file = share / "bash-completion/completions/cuwarden"
    assert succeed("bash", "-c", bash, file, *words).split() == [expected]
    zsh = "compadd() { print $@ }; words=($@) CURRENT=$# PREFIX=$@[-1]; () { source $1 } $0"
    file = share / "zsh/site-functions/_cuwarden"
    assert expected in succeed(need(shutil.which("zsh"), "zsh"), "-c", zsh, file, *words).split()
    fish = "source $argv[1]; complete -C $argv[2]"
    file = share / "fish/vendor_completions.d/cuwarden.fish"
    shell = [need(shutil.which("fish"), "fish"), "--no-config", "-c", fish]
    assert expected in succeed(*shell, file, " ".join(words), cwd=tmp_path).split()


def test_the_ci_job_scans_verifies_and_signs(cuwarden, unpacked):
    cuwarden.env["PATH"] = f"{unpacked}/bin:{cuwarden.env['PATH']}"
    image = cuwarden.write_tree("image", oci_layout([{"op.fatbin": GOOD.read_bytes()}]))
    cuwarden("baseline", "keygen", "key.pem").succeeded()
    job = [unpacked / "share/doc/cuwarden/packaging/ci-job", image, "train"]
    cuwarden.plain([*job, "1", "1", "key.pem"]).succeeded()
    cuwarden("verify", GOOD, "--baseline", "train-1.baseline", "--trust", "key.pub").succeeded()

    decision = ["--by", "test", "--reason", "bad"]
    cuwarden("baseline", "revoke", "train-1.baseline", GOOD, *decision).succeeded()
    assert cuwarden.plain([*job, "2", "1", "key.pem", "train-1.baseline"]).status == 1
    assert not (cuwarden.folder / "train-2.baseline.sig").exists()
    assert cuwarden.plain([*job, "3", "1", "key.pem", "train-2.baseline"]).status == 1


def test_the_stock_script_finds_its_list(cuwarden, unpacked):
    cuwarden.env["PATH"] = f"{unpacked}/bin:{cuwarden.env['PATH']}"
    cuwarden.env["PIP_NO_INDEX"] = "1"
    result = cuwarden.plain([unpacked / "share/doc/cuwarden/packaging/stock-baseline"])
    assert result.status == 2 and "cannot download a wheel of bitsandbytes==" in result.summary
