"""A child that gives up its user or its rights is checked under `run`, or else is a finding."""

import shutil
import sys

import pytest
from harness import BUILD, FOREIGN, GOOD, NOT_PERMITTED, need_root, python

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
CLIENT = ["./client-lazy", FOREIGN.name]
# As gosu does: a static program changes user, and starts the client with the environment it got.
BY_STATIC = ["sh", "-c", './launcher-static as-nobody "$@"; true', "sh"]
MODES = pytest.mark.parametrize("flags", [[], ["--enforce"]], ids=["report", "enforce"])


@pytest.fixture
def warden(public):
    for file in FOREIGN, BUILD / "tests/launcher-static":
        shutil.copy(file, public.folder)
    return public


def run_without_shared_folder(warden, command):
    """As in a read-only container, where the sensor's files lie behind cuwarden's /proc."""
    script = """
        mount --bind "$PWD" "$PWD"
        for folder in /tmp /var/tmp /dev/shm; do
            mount --rbind $folder $folder && mount -o remount,bind,ro $folder
        done
        cd "$PWD" && exec "$@"
    """
    return warden.plain(
        ["unshare", "--mount", "sh", "-ec", script, "sh", *warden.run_line(command)]
    )


@MODES
@pytest.mark.parametrize("launcher", [AS_NOBODY, BY_STATIC], ids=["setpriv", "static"])
def test_a_private_tmpdir_does_not_shed_the_sensor(warden, launcher, flags):
    (warden.folder / "private/open").mkdir(parents=True)
    (warden.folder / "private").chmod(0o700)
    warden.env["TMPDIR"] = str(warden.folder / "private/open")
    result = warden.run([*launcher, *CLIENT], "--error-exitcode", "9", *flags)
    assert (result.status, result.verdicts, result.gaps) == (9, ["unknown"] * 6, [])
    assert (result.answers == [NOT_PERMITTED] * 6) == bool(flags)


@pytest.mark.parametrize("option", ["--euid=65534", "--egid=65534"])
def test_changing_only_the_effective_user_is_a_finding(warden, option):
    result = warden.run(["setpriv", "--keep-groups", option, "true"])
    assert ["effective user" in gap["reason"] for gap in result.gaps] == [True]


@pytest.mark.parametrize(
    "launcher",
    [AS_NOBODY, BY_STATIC, ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]],
    ids=["setpriv", "static", "no capabilities"],
)
def test_without_a_shared_folder_it_is_a_finding(warden, launcher):
    result = run_without_shared_folder(warden, [*launcher, *CLIENT]).succeeded()
    assert [gap["type"] for gap in result.gaps] == ["uncovered"]


def test_without_a_shared_folder_a_job_that_stays_root_is_checked(warden):
    script = f"/sbin/ldconfig -p >/dev/null; ./client-lazy {GOOD.name}"
    result = run_without_shared_folder(warden, ["sh", "-c", script]).succeeded()
    assert (result.verdicts, result.gaps) == (["known"] * 6, [])


def test_a_sandbox_that_makes_the_board_read_only_is_a_finding(warden):
    script = 'mount -o bind,ro /tmp /tmp && "$@"'
    sandbox = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"]
    result = warden.run([*sandbox, *CLIENT]).succeeded()
    assert ["out of reach" in gap["reason"] for gap in result.gaps] == [True]


def unsensed(warden):
    """A script that opens the driver, and waits a while to be reported."""
    code = "import ctypes, os, time\nctypes.CDLL('libcuda.so.1')\nfor _ in range(200):\n"
    code += f"    if not os.path.getsize('{warden.events}'): time.sleep(0.05)"
    return warden.write("wait.py", code)


def test_a_process_that_had_the_sensor_is_looked_at_again_after_exec(real):
    code = f"""
        import time
        cuda(), time.sleep(1.5)
        words = (ctypes.c_char_p * 3)(b"{sys.executable}", b"{unsensed(real.trust(GOOD))}")
        environment = (ctypes.c_char_p * 2)(b"LD_LIBRARY_PATH={real.driver.parent}")
        ctypes.CDLL(None).syscall(59, words[0], words, environment)
    """
    gaps = real.run(python(code)).gaps
    assert ["without the sensor" in gap["reason"] for gap in gaps] == [True]


def test_a_process_that_gets_the_pid_of_an_outsider_is_looked_at(real):
    need_root()
    start = f"{BUILD}/tests/launcher-static execv {sys.executable} {unsensed(real.trust(GOOD))}"
    job = "sleep 1.5; kill 2; while [ -e /proc/2 ]; do :; done; "
    job += f"echo 1 >/proc/sys/kernel/ns_last_pid; {start}; true"
    # In a pid namespace of its own, where the first child has pid 2.
    outside = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", 'sleep 100 & "$@"; true']
    result = real.plain([*outside, "sh", *real.run_line(["sh", "-c", job])])
    assert [gap["process"]["pid"] for gap in result.gaps] == [2]
