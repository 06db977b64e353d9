"""The chart and its agent, with a real API server, registry, Prometheus and Alertmanager."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from agents import own_cgroup
from cluster import CHART, NODE, ApiServer, path_of, start_in_pod
from daemon_pod import DaemonPod
from harness import FIXTURES, FOREIGN, GOOD, Warden, digest_of, loading, python
from runtimes import IMAGE, LABEL, Containerd, Runc, briefly, eventually
from servers import Alertmanager, Etcd, Prometheus, Registry, fetch, free_address, program

CLAIMS = [
    {"namespaces": ["prod"], "workloads": ["train", "serve"]},
    {"namespaces": ["dev"], "workloads": ["train"]},
]
WAITING = python("load(read(sys.argv[1])); sys.stdin.read()", FOREIGN)


class Fleet(SimpleNamespace):
    def sign(self, workload, *files):
        baseline = self.warden.folder / f"{workload}.baseline"
        baseline.unlink(missing_ok=True)
        self.warden("scan", *files, "--workload", workload, "-o", baseline).succeeded()
        self.warden("baseline", "sign", baseline, "--key", "key.pem").succeeded()
        return baseline

    def push(self, baseline):
        signature = baseline.with_name(baseline.name + ".sig")
        return self.registry.push(f"baselines/{baseline.stem}:current", baseline, signature)

    def notices(self, kind, status):
        return [e for e in self.pod.events if (e["type"], e.get("status")) == (kind, status)]

    @contextlib.contextmanager
    def until(self, kind, status):
        before = len(self.notices(kind, status))
        yield
        eventually(lambda: len(self.notices(kind, status)) > before, f"{kind} {status}")

    def events_of(self, container, count=1):
        def found():
            events = [
                e for e in self.pod.events if e.get("container", {}).get("id") == container.id
            ]
            return len(events) >= count and events

        return eventually(found, "the container's events")

    def load(self, pod, file, **options):
        container = start_in_pod(self.containerd, pod, briefly(loading(file)), **options)
        container.finish().succeeded()
        return self.events_of(container)[0]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, driver):
    folder = tmp_path_factory.mktemp("fleet")
    with contextlib.ExitStack() as stack:
        keep = stack.enter_context
        tenants, system = keep(own_cgroup()), keep(own_cgroup())
        fleet = Fleet(
            warden=Warden(folder), address=free_address(), registry=keep(Registry(folder))
        )
        api = fleet.api = keep(ApiServer(folder, keep(Etcd(folder))))
        fleet.warden("baseline", "keygen", "key.pem").succeeded()
        references = [fleet.push(fleet.sign(workload, GOOD)) for workload in ("train", "serve")]
        values = {
            "image": {"repository": "registry.test/cuwarden"},
            "trust": {"release": (folder / "key.pub").read_text()},
            "baselines": {
                "references": references,
                "oras": {"image": "registry.test/oras", "interval": 1, "flags": ["--plain-http"]},
            },
            "claims": CLAIMS,
            "podEvents": True,
            "stateFolder": str(folder / "state"),
            "config": {
                "cgroup": str(tenants),
                "listen": fleet.address,
                "ring_buffer": "32MiB",
                "drivers": [str(driver)],
                "rules": [{"namespace": "strict", "kill_undeclared": True}],
            },
            **dict.fromkeys(["podMonitor", "alertRules", "dashboard"], {"enabled": True}),
        }
        for name in ("prod", "dev", "strict", "security", "gpu-operator"):
            api.add_namespace(name)
        api.add_kinds("monitoring.coreos.com", "PodMonitor", "PrometheusRule")
        api.tool(
            "helm",
            "install",
            "cuwarden",
            CHART,
            "-n",
            "security",
            "-f",
            api.write("values", values),
        )
        fleet.early_pod = api.add_pod("prod", "early", "train")
        fleet.containerd = keep(Containerd(tenants, driver))
        fleet.pod = DaemonPod(
            api, "security", keep(Runc(system)), fleet.containerd, folder / "volumes"
        )
        eventually(lambda: fleet.notices("kubernetes", "connected"), "the agent's watch")
        eventually(
            lambda: "cuwarden: ready\n" in fleet.pod.log or not fleet.pod.events, "the agent"
        )
        yield fleet


def test_the_agent_passes_its_probes_and_has_only_the_rights_it_uses(fleet):
    [agent] = (item for item in fleet.pod.spec["containers"] if item["name"] == "agent")
    assert agent["image"].endswith(":" + fleet.warden("--version").out.split()[-1])
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert fetch(f"http://{fleet.address}{agent[probe]['httpGet']['path']}") == "ok\n"
    role = fleet.api.call("/apis/rbac.authorization.k8s.io/v1/clusterroles/cuwarden:security")
    rights = {
        f"{v} {r}" for rule in role["rules"] for v in rule["verbs"] for r in rule["resources"]
    }
    assert rights == {"list pods", "watch pods", "get runtimeclasses", "create events"}
    assert fleet.load(fleet.early_pod, GOOD)["verdict"] == "known"


def test_a_finding_names_the_pod_and_reaches_kubectl_and_alertmanager(fleet, tmp_path):
    api = fleet.api
    owner = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "name": "nightly",
        "uid": "1",
        "controller": True,
    }
    pod = api.add_pod("prod", "nightly-0", "train", ownerReferences=[owner])
    path = "/apis/monitoring.coreos.com/v1/namespaces/security/prometheusrules/cuwarden"
    labels = {"job": "cuwarden", "node": NODE}
    with (
        Alertmanager(tmp_path) as alertmanager,
        Prometheus(
            tmp_path, fleet.address, labels, api.call(path)["spec"], alertmanager
        ) as prometheus,
    ):
        event, _ = (fleet.load(pod, FOREIGN) for _ in range(2))
        [alert] = eventually(lambda: alertmanager.alerts("CuwardenFinding"), "the alert")
        dashboard = api.call("/api/v1/namespaces/security/configmaps/cuwarden-dashboard")
        for panel in json.loads(dashboard["data"]["cuwarden.json"])["panels"]:
            query = panel["targets"][0]["expr"].replace("$node", ".*")
            query = query.replace("$__range", "1m").replace("$__rate_interval", "1m")
            eventually(lambda query=query: prometheus.query(query), panel["title"])
    uid = pod["metadata"]["uid"]
    assert event["pod"] == {
        "namespace": "prod",
        "name": "nightly-0",
        "uid": uid,
        "owner": "Job/nightly",
    }
    expected = {"name": "main", "image": IMAGE, "image_digest": fleet.containerd.image_digest}
    assert expected.items() <= event["container"].items()
    assert {"node": NODE, "workload": "train", "verdict": "unknown"}.items() <= alert[
        "labels"
    ].items()
    described = api.tool("kubectl", "describe", "pod", "-n", "prod", "nightly-0")
    assert described.count("GPUCodeUnknown") == 1 and digest_of(FOREIGN) in described
    state = fleet.pod.volumes["state"]
    assert "prod/nightly-0" in fleet.warden("explain", digest_of(FOREIGN), "--state", state).out
    metrics = fetch(f"http://{fleet.address}/metrics")
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True, check=True)


def test_a_namespace_gets_only_the_workloads_that_it_may_claim(fleet):
    annotations = {"workload.cuwarden.io/side": "serve"}
    allowed, refused = (
        fleet.api.add_pod(name, "pair", "train", ["main", "side"], annotations=annotations)
        for name in ("prod", "dev")
    )
    # While it runs, the pod's other containers share its shim.
    first = start_in_pod(fleet.containerd, allowed, WAITING)
    assert fleet.events_of(first)[0]["workload"] == "train"
    assert fleet.load(allowed, GOOD, container="side")["workload"] == "serve"
    first.finish().succeeded()
    assert fleet.load(refused, GOOD)["workload"] == "train"
    event = fleet.load(refused, GOOD, container="side")
    assert event["type"] == "undeclared"
    assert event["reason"] == "namespace dev may not claim workload serve"


def test_a_pod_without_a_label_is_killed_where_a_rule_says_so(fleet):
    container = start_in_pod(fleet.containerd, fleet.api.add_pod("strict", "bare"), WAITING)
    assert container.client.wait(60) == 128 + signal.SIGKILL
    assert "the pod has no label" in fleet.events_of(container)[0]["reason"]


def test_a_load_waits_for_its_pod_and_follows_its_label(fleet):
    pod = fleet.api.add_pod("prod", "late", "train", node=None)
    command = python("while input(): print(load(read(sys.argv[1])), flush=True)", GOOD)
    container = start_in_pod(fleet.containerd, pod, command)

    def load():
        print("go", file=container.client.stdin, flush=True)
        assert container.client.stdout.readline()

    load()
    fleet.api.call(
        path_of(pod) + "/binding", {"metadata": {"name": "late"}, "target": {"name": NODE}}
    )
    assert fleet.events_of(container)[0]["workload"] == "train"
    fleet.api.patch(path_of(pod), {"metadata": {"labels": {LABEL: "serve"}}})
    eventually(lambda: load() or fleet.events_of(container)[-1]["workload"] == "serve", "the label")
    container.finish("\n").succeeded()


def test_a_pod_of_another_node_is_not_known(fleet):
    event = fleet.load(fleet.api.add_pod("prod", "far", "train", node="gpu-8"), GOOD)
    assert event["reason"] == "its pod is not known: the API server does not list it on this node"


def test_a_pushed_baseline_takes_effect_and_a_tampered_one_does_not(fleet, tmp_path):
    pod = fleet.api.add_pod("prod", "upgraded", "serve")
    assert fleet.load(pod, FOREIGN)["verdict"] == "unknown"
    signed = fleet.sign("serve", GOOD, FOREIGN)
    with fleet.until("baseline", "loaded"):
        fleet.push(signed)
    before = fleet.load(pod, FOREIGN)
    assert before["verdict"] == "known"
    signed.unlink()
    fleet.warden("scan", GOOD, "--workload", "serve", "-o", signed).succeeded()
    with fleet.until("baseline", "refused"):
        fleet.push(signed)
    after = fleet.load(pod, FOREIGN)
    assert (after["verdict"], after["baseline"]) == ("known", before["baseline"])


def test_an_outage_with_a_new_token_and_an_expired_watch(fleet):
    api = fleet.api
    unheard_of = api.add_pod("strict", "unheard-of", node=None)
    api.call(fleet.pod.renew_token(), None, "DELETE")
    with fleet.until("kubernetes", "disconnected"):
        api.stop()
    assert fleet.load(fleet.early_pod, GOOD)["verdict"] == "known"
    # What a baseline holds would be `low`, and get no Event.
    in_no_baseline = [*WAITING[:-1], FIXTURES / "sm_90.cubin"]
    spared = start_in_pod(fleet.containerd, unheard_of, in_no_baseline)
    [event] = fleet.events_of(spared)
    assert (event["type"], event["action"]) == ("undeclared", "allowed")
    assert "cannot reach the API server" in event["reason"]
    spared.finish().succeeded()
    asked = len(api.requests())
    with fleet.until("kubernetes", "connected"):
        api.start()
    # The server's history starts anew, so the watch cannot go on from where it was.
    eventually(lambda: "list pods" in api.requests()[asked:], "a new list")
    assert fleet.load(api.add_pod("prod", "after", "train"), GOOD)["verdict"] == "known"
    describe = ["kubectl", "describe", "pod", "-n", "strict", "unheard-of"]
    eventually(lambda: "GPUCodeUndeclared" in api.tool(*describe), "the Event from the outage")


def test_a_server_with_another_certificate_is_not_trusted(fleet, agent):
    settings = {
        "server": fleet.api.url,
        "node_name": NODE,
        "ca_file": str(fleet.api.make_certificate("other")),
        "token_file": str(fleet.pod.volumes["token"] / "token"),
    }
    agent.start(config={"kubernetes": settings})
    reason = agent.wait_for_notice("kubernetes", "disconnected")["reason"]
    assert "its certificate is not trusted" in reason
    shutil.copy(fleet.api.ca_file, settings["ca_file"])
    agent.wait_for_notice("kubernetes", "connected")


@pytest.mark.parametrize(
    "values, words",
    [
        ("allowUnsigned=true,baselines.volume.emptyDir.medium=Memory", "set image.repository"),
        ("image.repository=a,baselines.volume.emptyDir.medium=Memory", "set either trust"),
        ("image.repository=a,allowUnsigned=true", "set either baselines.references"),
        ("image.repository=a,allowUnsigned=true,podEvent=true", "podEvent"),
    ],
)
def test_the_chart_refuses_values_that_cannot_work(fleet, values, words):
    assert words in fleet.api.tool("helm", "template", CHART, "--set", values, check=False).stderr


def test_the_chart_with_a_volume_gets_no_right_to_write(fleet):
    values = "image.repository=a,allowUnsigned=true,baselines.volume.hostPath.path=/baselines"
    fleet.api.tool("helm", "install", "plain", CHART, "-n", "dev", "--set", values)
    account = "--as=system:serviceaccount:dev:plain-cuwarden"
    for right, answer in ("watch pods", "yes"), ("create events", "no"):
        asked = fleet.api.tool(
            "kubectl", "auth", "can-i", "-A", account, *right.split(), check=False
        )
        assert asked.stdout.strip() == answer


def test_the_chart_needs_only_its_container_image(fleet, agent):
    fleet.api.tool("helm", "install", "first", CHART, "-n", "prod", "--set", "image.repository=a")
    settings = fleet.api.call("/api/v1/namespaces/prod/configmaps/first-cuwarden")["data"]
    config = agent.warden.write("chart.yaml", settings["agent.yaml"])
    confined = ["--cgroup", agent.cgroup, "--state", agent.state]
    checked = agent.warden("doctor", "--config", config, *confined).succeeded()
    assert "every module will be examined as undeclared" in checked.out


@pytest.mark.parametrize("name, handler", [("kata-qemu-nvidia-gpu", "a"), ("isolated", "runsc")])
def test_a_gpu_pod_in_a_sandbox_is_uncovered(fleet, name, handler):
    classes = "/apis/node.k8s.io/v1/runtimeclasses"
    fleet.api.call(classes, {"metadata": {"name": name}, "handler": handler})
    fleet.api.call(classes, {"metadata": {"name": f"nvidia-{handler[0]}"}, "handler": "nvidia"})
    gpu = {"nvidia.com/pgpu": "1"}
    pods = [("a", f"nvidia-{handler[0]}", gpu), ("b", name, {"cpu": "1"}), ("c", name, gpu)]
    for letter, runtime_class, limits in pods:
        container = {"name": "main", "image": IMAGE, "resources": {"limits": limits}}
        spec = {"nodeName": NODE, "runtimeClassName": runtime_class, "containers": [container]}
        metadata = {"name": f"{name}-{letter}", "labels": {LABEL: "train"}}
        fleet.api.call("/api/v1/namespaces/prod/pods", {"metadata": metadata, "spec": spec})
    describe = ["kubectl", "describe", "pod", "-n", "prod", f"{name}-c"]
    eventually(lambda: "GPUCodeUncovered" in fleet.api.tool(*describe), "the pod's Event")
    [event] = (e for e in fleet.pod.events if e.get("pod", {}).get("name", "").startswith(name))
    assert (event["type"], event["workload"]) == ("uncovered", "train") and "process" not in event
    explained = fleet.warden("explain", event["alert"], "--state", fleet.pod.volumes["state"])
    assert f"prod/{name}-c" in explained.out and "pid 0" not in explained.out


@pytest.mark.parametrize(
    "values, selector, has_own_affinity",
    [
        ({}, {}, True),
        ({"pool": "gpu"}, {"pool": "gpu"}, False),
        ({"nvidia.com/gpu.present": None, "pool": "gpu"}, {"pool": "gpu"}, False),
        ({"nvidia.com/gpu.present": None}, {}, False),
    ],
)
def test_a_node_selector_replaces_the_charts_own(fleet, values, selector, has_own_affinity):
    file = fleet.api.write("selector", {"image": {"repository": "a"}, "nodeSelector": values})
    flags = ["-f", file, "-s", "templates/daemonset.yaml"]
    rendered = fleet.api.write("rendered", fleet.api.tool("helm", "template", CHART, *flags))
    created = fleet.api.tool("kubectl", "create", "--dry-run=server", "-ojson", "-f", rendered)
    spec = json.loads(created)["spec"]["template"]["spec"]
    platform = {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"}
    assert spec["nodeSelector"] == {**selector, **platform}
    assert ("nodeAffinity" in spec.get("affinity", {})) == has_own_affinity


def test_only_what_needs_a_new_pod_starts_a_rollout(fleet):
    def rollout(setting):
        values = "image.repository=a,allowUnsigned=true,baselines.volume.hostPath.path=/a"
        rendered = fleet.api.tool("helm", "template", CHART, "--set", values, "--set", setting)
        [in_config, in_pod] = re.findall(r"chart-[0-9a-f]{16}", rendered)
        assert in_config == in_pod
        return in_pod

    first = rollout("config.enforce=false")
    assert rollout("config.enforce=true") == rollout("config.events_level=first") == first
    for setting in (
        "baselines.volume.hostPath.path=/b",
        "config.ring_buffer=1GiB",
        "config.events_format=ocsf",
    ):
        assert rollout(setting) != first


@pytest.mark.parametrize(
    "namespace, image, is_spared",
    [
        ("gpu-operator", "nvcr.io/nvidia/k8s/dcgm-exporter:4.2.3-4.1.3-ubuntu22.04", True),
        ("gpu-operator", "nvcr.io/nvidia/pytorch:25.06-py3", False),
        ("prod", "nvcr.io/nvidia/k8s/dcgm-exporter:4.2.3-4.1.3-ubuntu22.04", False),
    ],
)
def test_the_charts_node_software_needs_its_namespace_and_image(fleet, namespace, image, is_spared):
    pod = fleet.api.add_pod(namespace, f"node-software-{len(image)}", image=image)
    assert fleet.load(pod, FOREIGN).get("node_software", False) == is_spared


def test_the_rules_fire_when_they_should():
    cases = Path(__file__).with_name("alert_cases.yaml")
    subprocess.run([program("promtool"), "test", "rules", cases], check=True)
