"""The recipes of docs/siem.md, as they stand there, from a real agent to a receiver on loopback."""

import base64
import json

import pytest
from cluster import CHART
from harness import GOOD, json_lines, loading
from runtimes import eventually
from servers import Alertmanager, Prometheus, free_address
from siem_recipes import Recorder, Rsyslog, SyslogNg, recipe

TRAIN = ("--default-workload", "train")
EVENTS = "/var/log/cuwarden/events.jsonl"
CA_FILE = "/etc/cuwarden/siem-ca.pem"


@pytest.fixture
def running(ocsf_agent):
    return ocsf_agent.start(*TRAIN)


def check_delivery(agent, received):
    """Every line arrives whole and once: a long one, and those around a rotation."""
    kernels = "".join(f".visible .entry k{i}_{'x' * 3000}() {{ ret; }}\n" for i in range(32))
    header = ".version 8.0\n.target sm_90\n.address_size 64\n"
    assert agent.verdict_on(agent.warden.write("long.ptx", header + kernels)) == "unknown"
    written = agent.findings()
    assert len(json.dumps(written[-1])) > 65536
    eventually(lambda: len(received()) >= len(written), "the events")
    agent.events_file.rename(agent.events_file.with_suffix(".old"))
    assert agent.verdict_on(GOOD) == "known"
    written += agent.findings()
    eventually(lambda: len(received()) >= len(written), "the events of the new file")
    assert received() == written


def test_syslog(running, tmp_path):
    host, port = free_address().split(":")
    arrived = tmp_path / "arrived"
    arrived.touch()
    receiver = f"""
        global(maxMessageSize="1m")
        module(load="imptcp")
        input(type="imptcp" address="{host}" port="{port}")
        template(name="line" type="string" string="%msg%\\n")
        if $app-name == "cuwarden" then action(type="omfile" file="{arrived}" template="line")
    """
    places = {EVENTS: running.events_file, "siem.example.com": host, '"514"': f'"{port}"'}

    def received():
        return json_lines(arrived.read_text().rpartition("\n")[0])

    with (
        Rsyslog(tmp_path / "receiver", receiver),
        Rsyslog(tmp_path / "sender", recipe("syslog", places)),
    ):
        check_delivery(running, received)


def test_elastic(running, tmp_path):
    with Recorder({"errors": False, "items": []}, tmp_path) as server:
        places = {
            EVENTS: running.events_file,
            "siem.example.com:9200": server.address,
            CA_FILE: server.certificate,
        }

        def lines():
            return [line for request in server.requests for line in json_lines(request.body)]

        with Rsyslog(tmp_path, recipe("Elastic", places)):
            check_delivery(running, lambda: lines()[1::2])
    assert all(line == {"index": {"_index": "cuwarden"}} for line in lines()[::2])
    login = "Basic " + base64.b64encode(b"cuwarden:PASSWORD").decode()
    assert {(each.path, each.authorization) for each in server.requests} == {("/_bulk", login)}


def test_splunk(running, tmp_path):
    with Recorder({"text": "Success", "code": 0}, tmp_path) as server:
        places = {
            EVENTS: running.events_file,
            "siem.example.com:8088": server.address,
            CA_FILE: server.certificate,
        }
        with SyslogNg(tmp_path, recipe("Splunk", places)):
            check_delivery(
                running, lambda: [json.loads(each.body)["event"] for each in server.requests]
            )
    sent_to = {(each.path, each.authorization) for each in server.requests}
    assert sent_to == {("/services/collector/event", "Splunk TOKEN")}


def test_slack(agent, proof_of_work, tmp_path):
    address = free_address()
    agent.start(*TRAIN, "--listen", address)
    rules = (CHART / "files/rules.yaml").read_text()
    labels = {"job": "cuwarden", "node": "gpu-7"}
    with Recorder("ok") as slack:
        url_file = agent.warden.write("slack-url", f"http://{slack.address}/hook\n")
        config = recipe("Slack", {"/etc/alertmanager/slack-url": url_file})
        with (
            Alertmanager(tmp_path, config) as alertmanager,
            Prometheus(tmp_path, address, labels, rules, alertmanager),
        ):
            agent.run(loading(proof_of_work)).succeeded()
            eventually(lambda: len(slack.requests) >= 2, "two messages", 120)
    attachments = [json.loads(each.body)["attachments"][0] for each in slack.requests]
    texts = {attachment["title"]: attachment["text"] for attachment in attachments}
    assert set(texts) == {"CuwardenMiningTraits (critical)", "CuwardenFinding (warning)"}
    assert "mining traits in workload train on gpu-7" in texts["CuwardenMiningTraits (critical)"]
