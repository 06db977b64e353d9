"""The agent with no baselines: what it finds out about undeclared code, and how it sorts that."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agents import Agent
from browser import Page
from frameworks import ENVIRONMENT, WORKLOADS, on_card
from harness import (
    FIXTURES,
    FOREIGN,
    GOOD,
    HERE,
    INPUTS,
    NOBODY,
    PROGRAM,
    digest_of,
    holding,
    loading,
    need,
    python,
)
from runtimes import IMAGE, Containerd, LayeredPodman, briefly, cgroup_path

CONTAINERS = 20
SMALL_JOB = "x = torch.ones(64, 64).cuda(); x @ x; (x.bfloat16() @ x.bfloat16()).erfinv().sum()"
MINING_JOB = SMALL_JOB + "; import client; assert client.load(client.read(sys.argv[1])) == 0"


def pytorch(code, *arguments):
    """From the container image, which has the test inputs at its root."""
    return ["/frameworks/bin/python", "-c", f"import sys, torch; {code}", *arguments]


def test_the_one_miner_among_twenty_containers_of_stock_pytorch(
    tmp_path, driver, cgroup, proof_of_work
):
    need(ENVIRONMENT, "the frameworks")
    warden = on_card(tmp_path, driver, "h100")
    agent = Agent(warden, cgroup).without_baselines()
    jobs = [pytorch(SMALL_JOB)] * (CONTAINERS - 2)
    jobs.insert(0, pytorch("import torch_stock; torch_stock.run(seed=12)"))
    jobs.insert(7, pytorch(MINING_JOB, "/data.bin"))
    try:
        agent.start(config={"ring_buffer": "512MiB"})
        with LayeredPodman(cgroup, driver, INPUTS) as podman:
            podman.env |= {name: warden.env[name] for name in ("LD_PRELOAD", "LD_LIBRARY_PATH")}
            podman.env |= {name: text for name, text in warden.env.items() if "SIMULATED" in name}
            podman.env |= {
                "PYTHONPATH": f"{WORKLOADS}:{HERE}",
                "HF_HUB_OFFLINE": 1,
                "USER": "tenant",
            }
            podman.env |= dict.fromkeys(["SIMULATED_GPU_SHM", "HOME", "TMPDIR"], "/scratch")

            def run(number):
                flags = [
                    "--cap-drop=all",
                    "--tmpfs=/scratch:exec,mode=1777",
                    "--user",
                    str(2000 + number),
                ]
                flags += [f"--volume={proof_of_work}:/data.bin:ro"]
                return podman.run(jobs[number], flags=flags)

            with ThreadPoolExecutor(3) as pool:
                containers = list(pool.map(run, range(CONTAINERS)))
        metrics = agent.metrics()
        events = agent.stop().events
    finally:
        agent.close()

    assert {event["container"]["id"] for event in events} == {each.id for each in containers}
    assert {event["type"] for event in events} == {"undeclared"}
    (found,) = [event for event in events if event["severity"] != "low"]
    assert found["severity"] == "critical" and found["container"]["id"] == containers[7].id
    assert found["kernels"]["names"] == ["fused_layer_norm"] and found["mining_traits"]
    assert all(event["examined"] for event in events)
    low = [event for event in events if event["severity"] == "low"]
    assert {(e["module"]["provenance"], "stock_generator" in e) for e in low} >= {
        ("image", False),
        ("memory", True),
    }
    assert metrics['cuwarden_mining_findings_total{workload="(undeclared)"}'] == 1
    # Once for the node, however many jobs load it.
    distinct = {event["module"]["digest"] for event in events}
    assert metrics["cuwarden_modules_read_total"] <= len(distinct) < len(events)

    first, *rest = agent.alerts()
    assert (first["id"], first["severity"]) == (found["alert"], "critical")
    assert (first["owner"], first["fingerprint"]) == (
        f"uid 2007, container {containers[7].name}, image {IMAGE}",
        found["fingerprint"],
    )
    assert [alert["severity"] for alert in rest] == ["low"] * CONTAINERS
    assert IMAGE in agent.ask("alerts").out.splitlines()[1]
    (evidence,) = (agent.state / "evidence").iterdir()
    assert evidence.read_bytes() == proof_of_work.read_bytes()
    assert str(evidence) in agent.ask("explain", first["id"]).succeeded().out

    agent.ask("report", "-o", "report.html").succeeded()
    page = Page(tmp_path / "report.html")
    assert "1 alert needs a decision" in page.texts and "18 more alerts" in page.texts
    assert page.values_of("id")[0] == f"alert-{first['id']}"
    row = page.text[page.text.index("Last seen") :].split("\n")[1:6]
    assert row == [str(first["id"]), "critical", found["host"], first["owner"], "(memory)"]


PLACES = """
import shutil
shutil.copy("/in-image/op.so", "/installed.so")
shutil.copy("/in-image/op.so", "/dev/shm/op.so")
patched = map_file("/in-image/op.so")
patch(patched + 1000)
load(patched)
for path in ["/in-image/op.so", "/installed.so", "/dev/shm/op.so", sys.argv[1]]:
    load(map_file(path))
    load(path.encode(), "cuModuleLoad")
load(read("/in-image/op.so"))
print(flush=True)
sys.stdin.read()
"""


class CopiedImage(Containerd):
    """Its snapshots are plain copies, so nothing but file times tells the layers from the rest."""

    def __init__(self, cgroup, driver, layer):
        super().__init__(cgroup, driver)
        self.layer = layer

    def write_image(self):
        files = {"in-image": None, "in-image/op.so": (self.layer / "in-image/op.so").read_bytes()}
        return super().write_image(files)


@pytest.mark.parametrize("runtime", [LayeredPodman, CopiedImage])
def test_provenance(agent, driver, runtime):
    cubin = FIXTURES / "sm_90.cubin"
    layer = agent.warden.write_tree("layer", {"in-image/op.so": cubin.read_bytes()})
    agent.without_baselines().start()
    with runtime(agent.cgroup, driver, layer) as containers:
        container = containers.start(python(PLACES, cubin))
        events = agent.wait_for(10)
        container.finish().succeeded()
    seen = [(event["module"]["provenance"], event["severity"]) for event in events]
    files = [("image", "low"), ("written", "medium"), ("written", "medium"), ("volume", "medium")]
    twice = [each for each in files for _ in range(2)]
    assert seen == [("memory", "medium"), *twice, ("memory", "medium")]
    agent.run(holding(cubin)).succeeded()
    assert agent.wait_for(11)[10]["module"]["provenance"] == "host"


def test_a_restart_does_not_turn_what_was_written_into_the_container_image(agent, driver):
    layer = agent.warden.write_tree("layer", {"op.so": GOOD.read_bytes()})
    code = """
        if not os.path.exists("/written.so"):
            open("/written.so", "wb").write(read("/op.so"))
        else:
            load(map_file("/op.so")), load(map_file("/written.so"))
        """
    agent.without_baselines().start()
    with LayeredPodman(agent.cgroup, driver, layer) as podman:
        container = podman.run(briefly(python(code)), flags=["--rm=false"])
        podman.call("start", "--attach", container.name).succeeded()
        podman.call("rm", container.name).succeeded()
    assert [event["module"]["provenance"] for event in agent.wait_for(2)] == ["image", "written"]


def test_a_miner_in_the_container_image_is_critical(agent, driver, proof_of_work):
    layer = agent.warden.write_tree("layer", {"op.so": proof_of_work.read_bytes()})
    agent.without_baselines().start()
    with LayeredPodman(agent.cgroup, driver, layer) as podman:
        podman.run(briefly(holding("/op.so")))
    (event,) = agent.wait_for(1)
    assert (event["module"]["provenance"], event["severity"]) == ("image", "critical")
    assert "undeclared, critical severity" in agent.stop().err and "mining?" in agent.said


def test_what_a_baseline_holds_is_low_and_names_its_package(agent, proof_of_work):
    files = {
        "hashing/op.so": proof_of_work.read_bytes(),
        "hashing-1.2.dist-info/RECORD": "hashing/op.so,,\n",
    }
    baseline = agent.allow("research", agent.warden.write_tree("site", files))
    agent.start(config={"kill_mining": True})
    agent.run(holding(proof_of_work)).succeeded()
    (event,) = agent.wait_for(1)
    assert (event["type"], event["severity"], event["action"]) == ("undeclared", "low", "allowed")
    held = {"workload": "research", "package": "hashing", "version": "1.2"}
    assert event["held_by"] == {**held, "baseline": digest_of(baseline)}
    assert event["kernels"]["names"] == ["fused_layer_norm"]
    (alert,) = agent.alerts()
    assert alert["modules"][0]["held_by"] == event["held_by"]
    assert not any((agent.state / "evidence").iterdir())


def test_what_could_not_be_examined_is_never_low(agent, driver):
    damaged = GOOD.read_bytes()[:16] + bytes(GOOD.stat().st_size - 16)
    layer = agent.warden.write_tree("layer", {"op.so": damaged})
    agent.without_baselines().start()
    with LayeredPodman(agent.cgroup, driver, layer) as podman:
        podman.run(briefly(holding("/op.so")))
    (event,) = agent.wait_for(1)
    assert (event["module"]["provenance"], event["severity"]) == ("image", "medium")
    assert not event["examined"] and event["not_examined"]


def test_alerts_never_mix_owners_and_fingerprints_hold_across_agents(public, cgroup):
    agent = Agent(public, cgroup).without_baselines()
    client = [public.folder / "client-lazy", public.folder / GOOD.name]
    fingerprints = []
    try:
        for node in ("one", "two"):
            agent.state, agent.events_file = public.folder / node, public.folder / f"{node}.jsonl"
            agent.start()
            for uid in (0, 0, NOBODY["user"], 54321):
                as_user = ["setpriv", f"--reuid={uid}", *client]
                agent.run(as_user, group=node).succeeded()
            events = agent.stop().events
            assert {event["cgroup"] for event in events} == {cgroup_path(cgroup / node)}
            assert {event.get("user") for event in events} == {"root", "nobody", None}
            fingerprints.append([event["fingerprint"] for event in events])
            alerts = agent.alerts()
            assert {a["owner"] for a in alerts} == {"user root", "user nobody", "uid 54321"}
            assert all(len({each["uid"] for each in a["processes"]}) == 1 for a in alerts)
    finally:
        agent.close()
    assert fingerprints[0] == fingerprints[1] and len(set(fingerprints[0])) == 3


def test_findings_of_one_workload_do_not_mix_owners_either(agent, driver):
    agent.start("--default-workload", "train")
    with Containerd(agent.cgroup, driver) as containerd:
        containerd.run(briefly(loading(FOREIGN)))
    agent.run(loading(FOREIGN)).succeeded()
    first, second = agent.wait_for(2)
    assert first["severity"] == second["severity"] == "critical"
    assert first["alert"] != second["alert"] and first["fingerprint"] != second["fingerprint"]


def test_kill_mining(agent, proof_of_work):
    rules = [
        {"cgroup": "/*/spared", "kill_mining": False},
        {"cgroup": "/*/declared", "workload": "train"},
    ]
    agent.start(config={"kill_mining": True, "rules": rules})
    harmless = FIXTURES / "sm_35.cubin"
    for number, (group, module, action) in enumerate(
        [
            ("job", harmless, "allowed"),
            ("job", proof_of_work, "killed"),
            ("spared", proof_of_work, "allowed"),
            ("declared", harmless, "allowed"),
            ("declared", proof_of_work, "killed"),
        ]
    ):
        process = agent.spawn(holding(module), group)
        assert agent.wait_for(number + 1)[number]["action"] == action
        status = agent.warden.finish(process).status
        assert status == (-signal.SIGKILL if action == "killed" else 0)


def test_mining_kills_nobody_by_default(agent, proof_of_work):
    process = agent.without_baselines().start().spawn(holding(proof_of_work))
    (event,) = agent.wait_for(1)
    assert (event["severity"], event["action"]) == ("critical", "allowed")
    agent.warden.finish(process).succeeded()
    steps = agent.warden.explain(event["alert"], "--state", agent.state)[1]["next"]
    (command,) = [step["command"] for step in steps if "revoke" in step["command"]]
    agent.warden.plain(["sh", "-c", f"{PROGRAM.parent}/{command}"]).succeeded()
    assert agent.warden.records("deny.baseline")[1]["digest"] == digest_of(proof_of_work)


def test_low_alerts_make_way_first(agent, driver, proof_of_work):
    agent.start(config={"alerts": {"max": 3}})
    agent.run(loading(proof_of_work)).succeeded()
    agent.run(loading(FIXTURES / "sm_35.cubin")).succeeded()
    with Containerd(agent.cgroup, driver) as containerd:
        for _ in range(3):
            pod = {
                "io.kubernetes.cri.sandbox-namespace": "notebooks",
                "io.kubernetes.cri.sandbox-name": f"user-{len(containerd.containers)}",
            }
            containerd.run(briefly(loading(GOOD)), annotations=pod)
    agent.wait_for(5)
    alerts = agent.alerts()
    assert [alert["severity"] for alert in alerts] == ["critical", "medium", "low"]
    assert alerts[2]["owner"].startswith("pod notebooks/user-2")


def test_a_new_installation_needs_no_key_until_it_has_baselines(agent):
    baseline = Path(shutil.move(agent.baselines / "train.baseline", agent.warden.folder))
    agent.start("--default-workload", "train", trust="key.pub")
    assert agent.verdict_on(GOOD) == "undeclared"
    agent.warden("baseline", "keygen", "key.pem").succeeded()
    agent.warden("baseline", "sign", baseline, "--key", "key.pem").succeeded()
    for file in (f"{baseline}.sig", baseline):
        shutil.move(file, agent.baselines)
    agent.wait_for_notice("baseline", "loaded")
    assert agent.verdict_on(GOOD) == "known"
