"""Baselines that apply to every job: stock frameworks, a deny list, and the host's own driver."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from formats import fatbin_entries, make_fatbin
from harness import (
    FIXTURES,
    FOREIGN,
    GOOD,
    INPUTS,
    PROGRAM,
    ROOT,
    digest_of,
    holding,
    loading,
    need,
    python,
)
from runtimes import LayeredPodman, Runc, eventually

MODEL = ROOT / "demo/modules/model.fatbin"
REBUILT = ROOT / "demo/modules/model-rebuilt.fatbin"
TAMPERED = ROOT / "demo/modules/model-tampered.fatbin"
OWN = FIXTURES / "sm_35.cubin"
STOCK_WHEEL = "torchvision==0.29.2"
NOTEBOOK = """
import glob, subprocess
pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--target", "/site"]
subprocess.run([*pip, sys.argv[1]], check=True)
for library in glob.glob("/site/torchvision/_C*.so"):
    load_mapped(library)
print(flush=True)
sys.stdin.read()
"""


def revoke(agent, *modules, name="deny"):
    count = len(agent.notices("baseline", "loaded"))
    deny = agent.baselines / f"{name}.baseline"
    flags = ["--workload", name, "--by", "oncall", "--reason", "an incident"]
    agent.warden("baseline", "revoke", deny, *modules, *flags).succeeded()
    if agent.process:
        agent.wait_for_notice("baseline", "loaded", count + 1)


def started(agent, command, group="job"):
    process = agent.spawn(command, group)
    assert process.stdout.readline(), process.stderr.read()
    return process


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", STOCK_WHEEL]
    subprocess.run([sys.executable, "-m", "pip", *download], cwd=folder, check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def notebook(agent, driver, wheel):
    """Starts a container that installs the wheel, and loads the modules of its library."""
    layer = agent.warden.write_tree("layer", {"empty": ""})
    with LayeredPodman(agent.cgroup, driver, layer, shared=[wheel.parent]) as podman:

        def start(**options):
            container = podman.start(python(NOTEBOOK, wheel), **options)
            assert container.client.stdout.readline(), container.client.stderr.read()
            return container

        yield start


def test_a_notebook_that_installs_a_listed_stock_wheel_raises_nothing(agent, notebook):
    warden = agent.warden
    assert STOCK_WHEEL in (ROOT / "packaging/stock-packages.txt").read_text().split()
    warden.env["PATH"] = f"{PROGRAM.parent}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    script = [ROOT / "packaging/stock-baseline", "-o", agent.baselines / "stock.baseline"]
    warden.plain([*script, warden.write("list", STOCK_WHEEL)]).succeeded()
    agent.start("--enforce", config={"shared": ["stock"]})
    for workload in (None, "train"):
        notebook(workload=workload).finish().succeeded()
    events = agent.stop().events
    assert {(e["verdict"], e["workload"], e["shared"]) for e in events} == {
        ("known", "stock", "stock"),
        ("known", "train", "stock"),
    }
    assert agent.alerts() == []
    first, second = agent.inventory()
    for owner in (first, second):
        assert owner["stock"] == owner["modules"] > 0 and "baseline_command" not in owner


@pytest.mark.parametrize("workload", ["train", None])
def test_explain_answers_a_pip_install_in_one_screen(agent, notebook, wheel, workload):
    agent.start()
    container = notebook(workload=workload)
    event, *others = agent.wait_for(2)
    assert {other["alert"] for other in others} == {event["alert"]}
    assert (event["severity"], event["module"]["provenance"]) == ("medium", "written")
    answer = agent.ask("explain", event["alert"]).succeeded().out
    assert len(answer.splitlines()) <= 24 and "  package    torchvision 0.29.2\n" in answer
    (command,) = [line.strip() for line in answer.splitlines() if "cuwarden " in line]
    agent.warden.plain(["sh", "-c", f"{PROGRAM.parent}/{command}"]).succeeded()
    baseline = agent.baselines / "train.baseline" if workload else "NAME.baseline"
    agent.warden("verify", wheel, "--baseline", baseline).succeeded()

    # A file that is not what pip installed gets no such excuse.
    with open(f"/proc/{event['process']['pid']}/root{event['module']['path']}", "ab") as library:
        library.write(b"\0")
    assert "package" not in agent.warden.explain(event["alert"], "--state", agent.state)[0]
    container.finish().succeeded()


def test_shared_baselines_add_up_and_findings_stay_the_jobs_own(agent):
    agent.allow("stock", MODEL)
    agent.allow("course", OWN)
    rules = [
        {"cgroup": "/*/team", "workload": "train"},
        {"cgroup": "/*/class", "shared": ["course"]},
    ]
    agent.start(config={"shared": ["stock"], "rules": rules})
    for group in ("team", "class"):
        agent.run(loading(GOOD, REBUILT, TAMPERED, OWN), group=group).succeeded()
        agent.wait_for(4 if group == "team" else 8)
    seen = [
        (e.get("verdict", e["type"]), e.get("workload"), e.get("shared")) for e in agent.events()
    ]
    assert seen[:3] == [
        ("known", "train", None),
        ("equivalent", "train", "stock"),
        ("modified", "train", "stock"),
    ]
    assert seen[3][1:] == ("train", None) and agent.events()[3]["held_by"]["workload"] == "course"
    assert seen[4:] == [
        ("undeclared", None, None),
        ("equivalent", "stock", "stock"),
        ("undeclared", None, None),
        ("known", "course", "course"),
    ]
    own = ["--baseline", agent.baselines / "train.baseline"]
    replay = agent.ask("verify", "--events", agent.events_file, *own)
    assert "also applied the shared baselines of stock" in replay.err


def test_a_shared_workload_without_a_baseline_is_a_fault(agent):
    agent.start(config={"shared": ["deny"]})
    assert "deny is shared" in agent.wait_for_notice("baseline", "missing")["reason"]
    assert agent.metrics()["cuwarden_baseline_faults"] == 1
    doctor = agent.warden.plain(agent.line(config={"shared": ["deny"]}, command="doctor"))
    assert doctor.status == 1 and "deny is shared" in doctor.out
    agent.warden.plain(agent.without_baselines().line(config={"shared": ["deny"]})).refused(
        2, "--baselines"
    )


def test_a_deny_list_that_is_not_shared_is_a_fault(agent):
    revoke(agent, FOREIGN, name="train")
    revoke(agent, FOREIGN)
    agent.allow("train", GOOD)
    agent.start()
    assert agent.wait_for_notice("baseline", "not_shared")["workload"] == "deny"
    assert agent.metrics()["cuwarden_baseline_faults"] == 1
    doctor = agent.warden.plain(agent.line(command="doctor"))
    assert doctor.status == 1 and "add it to `shared`" in doctor.out


@pytest.mark.parametrize("flags", [[], ["--default-workload", "train"]])
def test_banning_a_tampered_module_spares_its_original(agent, flags):
    agent.allow("stock", MODEL)
    revoke(agent, FOREIGN)
    changed, genuine = (
        fatbin_entries(TAMPERED.read_bytes())[0],
        fatbin_entries(MODEL.read_bytes())[1],
    )
    tampered = agent.warden.write("tampered", make_fatbin([changed, genuine]))
    repacked = agent.warden.write("repacked", make_fatbin([changed]))
    agent.start(*flags, config={"shared": ["stock", "deny"]})
    agent.run(loading(tampered)).succeeded()
    (event,) = agent.wait_for(1)
    eventually(agent.alerts, "the alert")
    revoke(agent, f"alert:{event['alert']}", "--state", agent.state)
    verdicts = [agent.verdict_on(file) for file in (MODEL, tampered, repacked)]
    assert verdicts == ["known", "revoked", "revoked"]


def test_a_low_alert_is_not_revoked_whole(agent):
    agent.allow("serve", MODEL)
    agent.start("--default-workload", "other").run(loading(MODEL)).succeeded()
    (alert,) = eventually(agent.alerts, "the alert")
    command = ["baseline", "revoke", "deny", "--workload", "deny", "--reason", "an incident"]
    agent.ask(*command, f"alert:{alert['id']}").refused(2, "stock code too")
    agent.ask(*command, f"alert:{alert['id']}:{digest_of(MODEL)[7:15]}").succeeded()


def test_a_label_that_names_a_shared_workload_is_no_way_out(agent, driver):
    agent.allow("stock", MODEL)
    agent.start(config={"shared": ["stock"], "kill_undeclared": True})
    with Runc(agent.cgroup, driver) as runc:
        runc.start(holding(MODEL, OWN), "stock")
        events = agent.wait_for(2)
    assert [(e["workload"], e["action"]) for e in events] == [
        ("stock", "allowed"),
        ("stock", "killed"),
    ]


def test_a_revocation_reaches_running_jobs(agent):
    agent.allow("serve", MODEL)
    revoke(agent, FOREIGN)
    rules = [
        {"cgroup": "/*/serve", "workload": "serve", "enforce": True},
        {"cgroup": "/*/train", "workload": "train"},
    ]
    agent.start(config={"shared": ["deny"], "rules": rules})
    enforced = started(agent, holding(MODEL), "serve")
    undeclared = started(agent, holding(REBUILT), "notebook")
    innocent = started(agent, holding(GOOD), "train")
    agent.wait_for(3)

    revoke(agent, MODEL)
    assert enforced.wait(60) == -signal.SIGKILL
    found = {event["process"]["pid"]: event for event in agent.wait_for(5)[3:]}
    for process, workload, action in (enforced, "serve", "killed"), (undeclared, "deny", "allowed"):
        event = found[process.pid]
        assert (event["verdict"], event["workload"], event["action"]) == (
            "revoked",
            workload,
            action,
        )
        assert event["recheck"] and event["severity"] == "high" and "an incident" in event["reason"]

    # Each is told once, and later loads are found as they come.
    revoke(agent, OWN)
    assert agent.verdict_on(MODEL) == "revoked"
    for process in (undeclared, innocent):
        agent.warden.finish(process).succeeded()
    assert len(agent.stop().events) == 6
    assert {alert["kind"] for alert in agent.alerts("--severity", "high")} == {"revoked"}
    (owner,) = agent.inventory("--digest", digest_of(REBUILT))
    assert owner["status"] == "revoked"


def test_a_new_deny_list_reaches_jobs_from_before_the_restart(agent):
    process = started(agent.start(), holding(REBUILT))
    agent.wait_for(1)
    agent.stop()
    agent.process = None
    revoke(agent, MODEL)
    agent.start(config={"shared": ["deny"], "enforce": ["deny"]})
    assert process.wait(60) == -signal.SIGKILL
    (event,) = agent.wait_for(1, "load")
    assert (event["verdict"], event["action"]) == ("revoked", "killed")
    assert (event["module"]["path"], event["api"]) == (str(REBUILT), "cuModuleLoadData")


# Each argument after the module's offset is a library. The last one waits for a line of input.
FIRST_MODULE = """
for path in sys.argv[2:]:
    library = ctypes.CDLL(path.removeprefix("patched:"))
    start = ctypes.c_size_t.from_address(library._handle).value + int(sys.argv[1])
    if path.startswith("patched:"):
        patch(start + 400)
    if path == sys.argv[-1]:
        print(flush=True), sys.stdin.readline()
    load(start)
sys.stdin.read()
os._exit(0)  # The patched page held the library's last instructions too.
"""


def test_the_hosts_video_library_is_trusted_but_no_copy_of_it(agent, driver):
    real = need(next(INPUTS.glob("video-driver/**/libnvcuvid.so.*.*"), None), "libnvcuvid")
    offset = str(agent.warden.inspect(real)[0]["offset"])
    folder = agent.warden.folder / "host-driver"
    folder.mkdir(0o755)
    (folder / "libcuda.so.1").symlink_to(driver)
    installed = shutil.copy(real, folder / "libnvcuvid.so.535.1")
    brought = agent.warden.write("tenant/libnvcuvid.so.535.1", real.read_bytes())
    agent.start("--driver", folder / "libcuda.so.1", "--default-workload", "train")

    def mount_like_nvidias_toolkit(config):
        bind = {"destination": "/driver/libnvcuvid.so.1", "source": installed}
        config["mounts"].append({**bind, "options": ["bind", "ro"]})

    with Runc(agent.cgroup, driver, shared=[brought.parent]) as runc:
        paths = ["/driver/libnvcuvid.so.1", brought, "patched:/driver/libnvcuvid.so.1"]
        container = runc.start(
            python(FIRST_MODULE, offset, *paths), change=mount_like_nvidias_toolkit
        )
        container.client.stdin.write("\n")
        container.client.stdin.flush()
        trusted, *others = agent.wait_for(3)
        container.finish().succeeded()
    assert (trusted["verdict"], trusted["host_driver"]) == ("known", True)
    assert [event["verdict"] in ("unknown", "unreadable") for event in others] == [True, True]

    # A job keeps the old library through an upgrade, and the next one has the new.
    before = started(agent, python(FIRST_MODULE, offset, installed))
    upgraded = shutil.copy(real, folder / "libnvcuvid.so.590.1")
    os.unlink(installed)
    after = started(agent, python(FIRST_MODULE, offset, upgraded))
    for process in (before, after):
        subprocess.run(["echo"], stdout=process.stdin, check=True)
    assert [event["verdict"] for event in agent.wait_for(5)[3:]] == ["known", "known"]
    replay = ["verify", "--events", agent.events_file, "--baseline", "baselines/train.baseline"]
    assert "1 known" in agent.ask(*replay).summary
