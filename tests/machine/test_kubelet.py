"""The chart under a real kubelet. The control plane runs outside the machine, on loopback."""

import contextlib
import json
import subprocess

import pytest
from cluster import CHART, NODE, ApiServer
from harness import TIMEOUT, json_lines
from node import BOTH_MODULES, BOTH_VERDICTS, DRIVER, NOTICES, Node, verdicts
from runtimes import IMAGE, LABEL, eventually
from servers import Etcd, program

pytestmark = pytest.mark.slow

CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.test/pause:1"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}
runsc = {runtime_type = "io.containerd.runc.v2", options = {BinaryName = "/usr/local/bin/gvisor"}}
"""
BRIDGE = {"type": "bridge", "isDefaultGateway": True, "ipMasq": True}
BRIDGE["ipam"] = {"type": "host-local", "subnet": "10.1.0.0/24"}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "syncFrequency": "10s",
    "runtimeRequestTimeout": "10m",
}
# As GKE has it.
CRITICAL = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
QUOTA = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "ResourceQuotaConfiguration",
    "limitedResources": [{"resource": "pods", "matchScopes": [CRITICAL]}],
}
ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [{"name": "ResourceQuota", "configuration": QUOTA}],
}
VALUES = {
    "image": {"repository": "registry.test/cuwarden"},
    "baselines": {"volume": {"hostPath": {"path": "/etc/baselines"}}},
    "claims": [{"namespaces": ["prod"], "workloads": ["train"]}],
    "config": {"ring_buffer": "64MiB", "drivers": ["/srv/libcuda.so.1"]},
    "nodeSoftware": {"images": [IMAGE]},
}


class Cluster:
    def __init__(self, api, node):
        self.api, self.node = api, node
        self.seen = {}

    def helm(self, *settings):
        flags = ["-n", "security", "-f", self.api.write("values", VALUES)]
        flags += ["--set-file", f"trust.release={self.node.folder}/release.pub"]
        flags += [f"--set={setting}" for setting in settings]
        self.api.tool("helm", "upgrade", "--install", "cuwarden", CHART, *flags)

    def agents(self):
        return self.api.call("/api/v1/namespaces/security/pods")["items"]

    def wait_for_agent(self, other_than=None):
        def is_there():
            self.all_events()
            pods = self.agents()
            states = [state for pod in pods for state in pod["status"].get("containerStatuses", [])]
            assert not any(state["restartCount"] for state in states), json.dumps(states)
            is_one_ready = len(pods) == len(states) == 1 and states[0]["ready"]
            return is_one_ready and pods[0]["metadata"]["name"] != other_than

        eventually(is_there, "the agent's pod", TIMEOUT, pause=0.5)
        return self.agents()[0]["metadata"]["name"]

    def all_events(self):
        """Also those of pods that are gone by now."""
        logs = self.node.attempt("cat /var/log/pods/security_*/agent/*.log").out
        lines = [line.split(" ", 3)[3] for line in logs.split("\n")[:-1] if " stdout F " in line]
        self.seen |= {(e["run_id"], e["seq"]): e for e in json_lines("\n".join(lines))}
        return list(self.seen.values())

    def wait_for(self, is_wanted, what, count=1):
        return Node.wait_for(self, is_wanted, what, count)

    def events_of(self, name, count):
        return self.wait_for(lambda e: e.get("pod", {}).get("name") == name, name, count)

    def run_pod(self, namespace, name, script, limits=None, **spec):
        container = {"name": "main", "image": IMAGE, "command": ["/bin/sh", "-c", script]}
        container["volumeMounts"] = [{"name": "driver", "mountPath": DRIVER}]
        container["volumeMounts"].append({"name": "signals", "mountPath": "/srv"})
        container["resources"] = {"limits": limits or {}}
        volumes = [{"name": "driver", "hostPath": {"path": DRIVER}}]
        volumes.append({"name": "signals", "hostPath": {"path": "/srv"}})
        spec |= {"containers": [container], "volumes": volumes, "restartPolicy": "Never"}
        pod = {"metadata": {"name": name, "labels": {LABEL: "train"}}, "spec": spec}
        self.api.call(f"/api/v1/namespaces/{namespace}/pods", pod)

    def wait_for_phase(self, namespace, name, phase):
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"

        def is_there():
            status = self.api.call(path)["status"]
            assert status["phase"] != "Failed", json.dumps(status)
            return status["phase"] == phase

        eventually(is_there, phase, TIMEOUT, pause=1)


@contextlib.contextmanager
def control_loop(api, name, *flags):
    command = [program(name), "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]
    with open(api.folder / f"{name}.log", "w") as log:
        process = subprocess.Popen([*command, *flags], cwd=api.folder, env={}, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def start_kubelet(node, api):
    config = json.loads((api.folder / "kubeconfig").read_text())
    config["clusters"][0]["cluster"] = {"server": "https://10.0.0.1", "certificate-authority": "ca"}
    node.write("/etc/kubernetes/kubeconfig", config)
    node.write("/etc/kubernetes/ca", api.ca_file.read_text())
    node.write("/etc/kubernetes/kubelet", KUBELET)
    node.write("/etc/containerd/config.toml", CONTAINERD)
    # Debian has gVisor without its shim for containerd, so it stands in runc's place.
    gvisor = 'exec runsc --network=none --ignore-cgroups "$@"'
    node.write("/usr/local/bin/gvisor", f"#!/bin/sh\n{gvisor}\n")
    node.run("chmod +x /usr/local/bin/gvisor")
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]}
    node.write("/etc/cni/net.d/10-pods.conflist", network)
    node.run(f"""
        card=$(ls /sys/class/net | grep -v ^lo)
        ip address add 10.0.0.15/24 dev $card; ip link set $card up
        ip route add default via 10.0.0.2
        mkdir /etc/baselines; cp /mnt/train.baseline* /etc/baselines; cp {DRIVER} /srv
        systemctl start containerd
        for image in trainer pause agent; do ctr -n k8s.io image import /mnt/$image.tar; done
        systemd-run --unit kubelet kubelet --kubeconfig /etc/kubernetes/kubeconfig \\
          --config /etc/kubernetes/kubelet --node-labels cloud.google.com/gke-accelerator=h100""")


@pytest.fixture(scope="module")
def cluster(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with contextlib.ExitStack() as stack:
        keep = stack.enter_context
        api = ApiServer(folder, keep(Etcd(folder)))
        api.more_flags["admission-control-config-file"] = api.write("admission", ADMISSION)
        keep(api)
        patience = "--node-monitor-grace-period=10m"
        keep(control_loop(api, "kube-controller-manager", "--root-ca-file=server.crt", patience))
        keep(control_loop(api, "kube-scheduler"))
        for name in ("prod", "security", "gpu-operator"):
            api.add_namespace(name)
        node = keep(Node(files, forward=api.address))
        node.install_driver_and_job()
        start_kubelet(node, api)
        cluster = Cluster(api, node)
        cluster.helm()
        cluster.wait_for_agent()
        yield cluster


def test_a_pod_gets_its_verdicts_and_a_driver_of_the_node_its_probes(cluster):
    cluster.run_pod("prod", "both", f"{BOTH_MODULES} && sleep 2")
    events = cluster.events_of("both", 12)
    assert verdicts(events) == BOTH_VERDICTS and events[0]["container"]["image"] == IMAGE
    notices = [event for event in cluster.all_events() if event["type"] in NOTICES]
    assert [notice for notice in notices if notice["fault"]] == []
    assert {n["path"] for n in notices if n["status"] == "probed"} == {DRIVER, "/srv/libcuda.so.1"}


def test_a_gpu_pod_under_gvisor_is_uncovered(cluster):
    runtime_class = {"metadata": {"name": "isolated"}, "handler": "runsc"}
    cluster.api.call("/apis/node.k8s.io/v1/runtimeclasses", runtime_class)
    gpu = {"nvidia.com/gpu": "1"}
    cluster.api.patch(f"/api/v1/nodes/{NODE}/status", {"status": {"capacity": gpu}})
    job = "/opt/job/waiting /opt/job/foreign >/srv/hidden; sleep infinity"
    cluster.run_pod("prod", "hidden", job, gpu, runtimeClassName="isolated")
    cluster.node.run("until [ -s /srv/hidden ]; do sleep 1; done; sleep 2")
    assert verdicts(cluster.events_of("hidden", 1)) == ["uncovered"]


def test_an_upgrade_misses_no_load_and_leaves_no_job_uncovered(cluster):
    old = cluster.wait_for_agent()
    loop = "until [ -e /srv/done ]; do /opt/job/waiting /opt/job/good >>/srv/loads; sleep 0.3; done"
    cluster.run_pod("prod", "busy", loop)
    cluster.run_pod("prod", "lasting", "/opt/job/waiting /opt/job/good /srv/done /opt/job/foreign")
    cluster.events_of("lasting", 1)
    cluster.helm("config.ring_buffer=32MiB")
    cluster.wait_for_agent(other_than=old)
    cluster.node.run("sleep 2; touch /srv/done")
    cluster.wait_for_phase("prod", "busy", "Succeeded")
    assert verdicts(cluster.events_of("lasting", 2)) == ["known", "unknown"]
    count = len(cluster.node.run("cat /srv/loads").split())
    events = cluster.events_of("busy", count)
    assert set(verdicts(events)) == {"known"} and len({e["run_id"] for e in events}) == 2
    assert len({event["process"]["pid"] for event in events}) == count


def test_new_rules_reach_the_same_pod_and_spare_only_the_operators_namespace(cluster):
    agent = cluster.wait_for_agent()
    settings = cluster.api.call("/api/v1/namespaces/security/configmaps/cuwarden")["data"]
    size = "32MiB" if "32MiB" in settings["agent.yaml"] else "64MiB"
    cluster.helm(f"config.ring_buffer={size}", "config.enforce=true", "config.kill_undeclared=true")
    cluster.wait_for(lambda event: event.get("status") == "reloaded", "the reload")
    job = "/opt/job/waiting /opt/job/foreign /never /opt/job/good"
    for namespace, action in ("gpu-operator", "allowed"), ("prod", "killed"):
        cluster.run_pod(namespace, f"validator-{namespace}", job)
        assert cluster.events_of(f"validator-{namespace}", 1)[0]["action"] == action
    assert cluster.wait_for_agent() == agent
