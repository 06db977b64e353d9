"""The chart's sender beside its agent, with a real API server and a real PostgreSQL."""

import contextlib
import json
import os
import threading
from pathlib import Path

import pytest
from agents import inside, own_cgroup, status_of
from cluster import CHART, NODE, ApiServer
from daemon_pod import DaemonPod
from harness import FOREIGN, digest_of, loading
from postgres import PASSWORD, Fleet
from runtimes import Containerd, Runc, eventually
from servers import Etcd, fetch, free_address
from tls_postgres import TlsPostgreSQL

ENABLED = "image.repository=a,fleet.enabled=true"
COMPLETE = f"{ENABLED},fleet.image.repository=b,fleet.secret=database"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Etcd(folder) as etcd, ApiServer(folder, etcd) as server:
        yield server


@pytest.fixture
def fleet(real, tmp_path):
    with TlsPostgreSQL(tmp_path) as postgres, Fleet(real, postgres) as made:
        yield made.init()


@pytest.fixture
def pod(api, real, cgroup, tmp_path):
    """Its Secret does not exist yet."""
    address = free_address()
    config = {"cgroup": str(cgroup), "listen": address, "ring_buffer": "32MiB"}
    config |= {"drivers": [str(real.driver)], "default_workload": "train"}
    values = {"config": config, "stateFolder": str(tmp_path / "state")}
    values["fleet"] = {"flags": ["--command-lines"]}
    api.add_namespace("security")
    flags = ["-n", "security", "--set", COMPLETE, "-f", api.write("values", values)]
    api.tool("helm", "install", "cuwarden", CHART, *flags)
    with contextlib.ExitStack() as stack:
        keep = stack.enter_context
        runc, containerd = keep(Runc(keep(own_cgroup()))), keep(Containerd(cgroup))
        pod = DaemonPod(api, "security", runc, containerd, tmp_path / "volumes")
        pod.address = address
        eventually(lambda: "cuwarden: ready\n" in pod.log or pod.events is None, "the agent")
        yield pod


def put_secret(api, pod, fleet, ca_file):
    settings = {"host": "127.0.0.1", "port": fleet.postgres.port, "dbname": fleet.name}
    settings |= {"user": "node", "password": PASSWORD}
    service = "[cuwarden]\n" + "".join(f"{key}={value}\n" for key, value in settings.items())
    files = {"pg_service.conf": service, "ca.crt": ca_file.read_text()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "database"}}
    file = api.write("secret", {**secret, "stringData": files})
    api.tool("kubectl", "apply", "-n", "security", "-f", file)
    pod.refresh_secrets()


def test_the_sender_waits_for_its_secret_and_needs_no_privileges(api, pod, fleet, real, cgroup):
    sender, said = pod.containers["fleet"], []
    threading.Thread(target=pod.collect, args=(sender.client.stderr, said), daemon=True).start()

    def wait_to_hear(words):
        eventually(lambda: words in "".join(said) or sender.client.poll() is not None, words)
        assert sender.client.poll() is None, said

    real.plain(inside(cgroup / "job", loading(FOREIGN))).succeeded()
    wait_to_hear("pg_service.conf")
    assert fetch(f"http://{pod.address}/readyz") == "ok\n"
    put_secret(api, pod, fleet, fleet.postgres.make_certificate("stranger"))
    wait_to_hear("certificate verify failed")
    put_secret(api, pod, fleet, fleet.postgres.ca_file)
    [alert] = eventually(fleet.alerts, "the alert")
    assert alert["hosts"] == [NODE]
    evidence = "SELECT 'sha256:' || encode(digest, 'hex') FROM cuwarden.evidence"
    eventually(lambda: digest_of(FOREIGN) in fleet.sql(evidence), "the evidence")
    assert "from client import" in fleet("explain", alert["id"]).out

    pid = json.loads(pod.runc.call("state", sender.name).out)["pid"]
    status, root = status_of(pid), Path(f"/proc/{pid}/root")
    assert set(status["Uid"].split()) == {"60917"} and status["NoNewPrivs"] == "1"
    assert int(status["CapBnd"], 16) == int(status["CapPrm"], 16) == 0
    for folder in (root, root / "var/lib/cuwarden"):
        assert os.statvfs(folder).f_flag & os.ST_RDONLY
    assert not (root / "var/run/secrets").exists()
    assert PASSWORD not in Path(f"/proc/{pid}/environ").read_text() + "".join(said)
    pod.runc.call("kill", sender.name, "TERM").succeeded()
    assert sender.client.wait(60) == 0
    assert fetch(f"http://{pod.address}/readyz") == "ok\n"


def test_turning_the_sender_on_or_off_makes_new_pods(api):
    def rendered(values):
        lines = api.tool("helm", "template", CHART, "--set", values).splitlines()
        return [line.strip() for line in lines if "fleet" in line or "rollout:" in line]

    [without] = rendered("image.repository=a")
    # As `helm upgrade --reuse-values` has them, after a release whose chart had no such key.
    assert rendered("image.repository=a,fleet=null") == [without]
    assert without not in rendered(COMPLETE) and "- name: fleet" in rendered(COMPLETE)


@pytest.mark.parametrize(
    "values, words",
    [
        (f"{ENABLED},fleet.secret=a", "set fleet.image.repository"),
        (f"{ENABLED},fleet.image.repository=b", "set fleet.secret"),
        (f"{COMPLETE},fleet.id=0", "minimum"),
        (f"{COMPLETE},fleet.id=65534", "choose another"),
        (f"{COMPLETE},config.state_group=other", "remove config.state_group"),
        (f"{COMPLETE},fleet.secrets=a", "secrets"),
    ],
)
def test_the_chart_refuses_a_sender_that_cannot_work(api, values, words):
    refused = api.tool("helm", "template", CHART, "--set", values, check=False)
    assert refused.returncode != 0 and words in refused.stderr
