"""`events_format: ocsf`, with a real agent and the published schema."""

import copy
import json
import signal
from datetime import datetime

import pytest
from agents import NOTICES
from cluster import NODE, ApiServer
from harness import FOREIGN, GOOD, PROGRAM, ROOT, digest_of, holding, json_lines, loading, python
from ocsf import faults_of
from runtimes import IMAGE, Podman, briefly, eventually
from servers import Etcd
from siem_recipes import recipe

TRAIN = ("--default-workload", "train")
MODEL, REBUILT, TAMPERED = (
    ROOT / f"demo/modules/model{edition}.fatbin" for edition in ("", "-rebuilt", "-tampered")
)


def milliseconds(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.fixture
def cluster(tmp_path):
    """The agent's settings for a cluster with one pod, which the agent cannot see into."""
    with Etcd(tmp_path) as etcd, ApiServer(tmp_path, etcd) as api:
        api.add_namespace("prod")
        kata = {"metadata": {"name": "kata"}, "handler": "kata"}
        api.call("/apis/node.k8s.io/v1/runtimeclasses", kata)
        container = {"name": "main", "image": IMAGE, "resources": {"limits": {"nvidia.com/gpu": 1}}}
        spec = {"nodeName": NODE, "runtimeClassName": "kata", "containers": [container]}
        api.call("/api/v1/namespaces/prod/pods", {"metadata": {"name": "hidden"}, "spec": spec})
        files = {"ca_file": str(api.ca_file), "token_file": str(api.write("token", api.token))}
        yield {"server": api.url, "node_name": NODE, **files}


def test_every_type_of_event_passes_the_schema_and_no_gap_looks_clean(ocsf_agent, cluster):
    agent, warden = ocsf_agent, ocsf_agent.warden
    revoked = GOOD.with_suffix(".ptx")
    baseline = agent.allow("train", MODEL)
    warden("baseline", "revoke", baseline, revoked, "--reason", "bad").succeeded()
    (agent.baselines / "damaged.baseline").write_text("damaged")
    early = agent.spawn(holding(GOOD), group="early")
    early.stdout.readline()
    rules = [{"cgroup": "/*/other", "workload": "other"}]
    agent.start(*TRAIN, config={"ring_buffer": "1MiB", "rules": rules, "kubernetes": cluster})
    huge = warden.write("huge.ptx", revoked.read_bytes() + b"// filler\n" * 200_000)
    plain = warden.write("plain.ptx", ".version 8.0\n.target sm_90\n.entry plain() { ret; }\n")
    agent.run(loading(MODEL, REBUILT, TAMPERED, plain, revoked, huge)).succeeded()
    agent.run(python("load(b'/absent.cubin', 'cuModuleLoad')")).succeeded()
    agent.run(loading(GOOD), group="other").succeeded()
    eventually(lambda: any("pod" in gap for gap in agent.events("uncovered")), "the pod's gap")
    agent.stop()
    agent.start(*TRAIN).stop()

    findings = agent.findings()
    types = {finding["metadata"]["event_code"] for finding in findings}
    assert types == {"load", "undeclared", "uncovered", "lost", *NOTICES}
    expected = {
        **dict.fromkeys(["known", "equivalent", "loaded", "probed"], "Informational"),
        **dict.fromkeys(["unknown", "unreadable", "undeclared", "uncovered", "lost"], "Medium"),
        **{"refused": "Medium", "modified": "High", "revoked": "High"},
    }
    for kind, severity in expected.items():
        seen = {(finding["severity"], finding["is_alert"]) for finding in agent.findings(kind)}
        assert seen == {(severity, severity != "Informational")}, kind
    assert len({finding["finding_info"]["uid"] for finding in findings}) == len(findings)
    assert not any("attacks" in finding for finding in findings)
    assert [finding["count"] for finding in agent.findings("lost")] == [1]
    [in_pod] = (finding for finding in findings if "pod" in finding["unmapped"])
    assert {"name": "hidden", "namespace": "prod"}.items() <= in_pod["resources"][-1].items()
    [outage] = (finding for finding in findings if "start_time" in finding)
    times = outage["unmapped"]["outage"]
    assert [outage["start_time"], outage["end_time"]] == [*map(milliseconds, times.values())]


def test_mining_traits_are_t1496_with_or_without_a_baseline(ocsf_agent, proof_of_work):
    agent = ocsf_agent
    rules = [{"cgroup": "/*/declared", "workload": "train", "enforce": True}]
    agent.start(config={"rules": rules})
    job = agent.spawn(holding(proof_of_work), group="declared")
    assert job.wait(60) == -signal.SIGKILL
    agent.run(loading(proof_of_work)).succeeded()
    agent.stop()
    [killed], [undeclared] = agent.findings("unknown"), agent.findings("undeclared")
    for finding in (killed, undeclared):
        [attack] = finding["attacks"]
        assert attack["technique"] == {"uid": "T1496", "name": "Resource Hijacking"}
        assert finding["finding_info"]["attacks"] == [attack] and finding["severity"] == "Critical"
        assert "sha256:" + finding["observables"][0]["value"] == digest_of(proof_of_work)
        assert finding["time"] == milliseconds(finding["unmapped"]["time"])
        assert finding["metadata"]["correlation_uid"] == finding["unmapped"]["fingerprint"]
    assert (killed["action"], killed["disposition"]) == ("Denied", "Killed")
    assert (undeclared["action"], undeclared["disposition"]) == ("Allowed", "Detected")
    [evidence] = killed["evidences"]
    assert (evidence["process"]["pid"], evidence["file"]["path"]) == (job.pid, str(proof_of_work))


def test_a_finding_names_its_container_or_slurm_job(ocsf_agent, cgroup, driver):
    agent = ocsf_agent.start(*TRAIN)
    with Podman(cgroup, driver) as podman:
        container = podman.run(briefly(loading(FOREIGN)), "train")
        agent.wait_for(1, "load")
    step = "slurmstepd.scope/job_42/step_0/user"
    (cgroup / step).mkdir(parents=True)
    agent.run(loading(FOREIGN), group=f"{step}/task_0").succeeded()
    agent.stop()
    in_container, in_job = agent.findings("unknown")
    named = in_container["evidences"][0]["container"]
    assert (named["uid"], named["image"]["name"]) == (container.id, IMAGE)
    assert in_job["resources"] == [
        {"type": "Workload", "name": "train"},
        {"type": "Slurm job", "uid": "42"},
    ]


def test_the_validation_can_fail(ocsf_agent):
    ocsf_agent.start(*TRAIN).verdict_on(FOREIGN)
    [finding] = ocsf_agent.findings("unknown")
    for spoil, words in [
        (lambda f: f["finding_info"].pop("uid"), "'uid' is a required property"),
        (lambda f: f.update(severity_id=7), "7 is not one of"),
        (lambda f: f.update(severity="High"), "severity does not go with"),
        (lambda f: f["evidences"][0]["process"].update(pid="1"), "not of type 'integer'"),
        (lambda f: f["metadata"].update(profiles=[]), "'action_id'"),
    ]:
        spoiled = copy.deepcopy(finding)
        spoil(spoiled)
        assert words in " ".join(faults_of(spoiled))


def test_a_replay_names_the_format_and_the_way_out(ocsf_agent):
    agent, warden = ocsf_agent, ocsf_agent.warden
    agent.start(*TRAIN).run(loading(GOOD, FOREIGN)).succeeded()
    agent.stop()
    agent.events_file.rename(warden.folder / "log")
    (agent.baselines / "train.baseline").rename(warden.folder / "next.baseline")
    refused = warden("verify", "--events", "log", "--baseline", "next.baseline")
    refused.refused(2, "log: line 1", "events_format: ocsf", "jq -c '.unmapped // .'")
    warden.env["PATH"] = f"{PROGRAM.parent}:{warden.env['PATH']}"
    command = recipe("OCSF", {"events.jsonl": "log", "verify": "verify --json"})
    replayed = json_lines(warden.plain(["sh", "-c", command]).out)
    assert [event["verdict"] for event in replayed] == ["known", "unknown"]


def test_a_new_format_waits_for_a_restart(agent):
    agent.start(*TRAIN)
    agent.warden.write("agent.yaml", json.dumps({"ring_buffer": "32MiB", "events_format": "ocsf"}))
    agent.wait_for_notice("agent", "reloaded")
    assert "events_format takes a restart" in agent.notices("agent", "restart_needed")[0]["reason"]
    assert agent.verdict_on(GOOD) == "known"
