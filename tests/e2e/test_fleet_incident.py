"""The operator's guide's incident, with its own commands, on three nodes with real agents."""

import re
import shutil
import signal

from browser import Page
from harness import GOOD, PROGRAM, ROOT, digest_of, holding, loading
from runtimes import eventually


def commands_of_the_guide():
    guide = (ROOT / "docs/operating.md").read_text()
    section = guide.split("## An incident across the fleet\n")[1].split("\n## ")[0]
    return re.findall(r"^ +(cuwarden .*)$", section.replace("\\\n", ""), re.MULTILINE)


def test_from_the_page_to_the_proof(fleet, nodes, proof_of_work):
    laptop = fleet.warden
    laptop("baseline", "keygen", "release.pem").succeeded()
    key = laptop.folder / "release.pub"
    digest = digest_of(proof_of_work)
    hit, spared = [nodes("gpu-7"), nodes("gpu-8")], nodes("gpu-9")
    for node in [*hit, spared]:
        baseline = node.baselines / "train.baseline"
        laptop("baseline", "sign", baseline, "--key", "release.pem").succeeded()
        node.start("--default-workload", "train", trust=key)
        fleet.start_sender(node.state, node.name)
    spared.run(loading(GOOD)).succeeded()
    hit[1].run(loading(proof_of_work)).succeeded()
    hit[1].run(loading(proof_of_work)).succeeded()
    miner = hit[0].spawn(holding(GOOD, proof_of_work))
    eventually(lambda: [alert["count"] for alert in fleet.alerts()] == [3], "the findings")
    eventually(lambda: len(fleet.lines("inventory", "--digest", digest)) == 2, "the inventory")
    eventually(lambda: fleet("nodes").summary.endswith(": 3 ok"), "three nodes")
    (alert,) = fleet.alerts()
    assert (alert["host_count"], alert["hosts"]) == (2, ["gpu-7", "gpu-8"])

    commands = iter(commands_of_the_guide())
    env = fleet.env("oncall")
    env["PATH"] = f"{PROGRAM.parent}:{env['PATH']}"

    def run(command):
        own = re.sub(r"(?<=[ :])12\b", str(alert["id"]), command).replace("51c0e7a2", digest[7:15])
        return laptop.plain(["bash", "-c", own], env=env)

    listed = run(next(commands))
    assert listed.status == 1
    assert re.search(
        r"^1 +critical +unknown +train +3 +2 .* new to the fleet, mining", listed.out, re.M
    )

    explained = run(next(commands)).succeeded().out
    assert "Likely cause: mining traits" in explained and "fused_layer_norm" in explained
    assert "nodes      2: gpu-7, gpu-8\n" in explained
    assert "new to the fleet: on 2 of 3 nodes, in no container image, since 20" in explained
    evidence = laptop.folder / re.search(r"evidence +(\S+)", explained)[1]
    assert evidence.is_relative_to(laptop.folder / "cache") and digest_of(evidence) == digest
    assert f"cuwarden fleet inventory --digest {digest}\n" in explained

    jobs = run(next(commands)).succeeded().out.splitlines()[1:]
    assert sorted(line.split()[0] for line in jobs) == ["gpu-7", "gpu-8"]
    assert [f" {miner.pid} " in line for line in sorted(jobs)][0]

    assert "revoked 1 module" in run(next(commands)).succeeded().summary
    run(next(commands)).succeeded()
    proof = next(commands)
    unproven = run(proof)
    assert unproven.status == 1 and unproven.out.count("it lacks the deny list deny") == 3

    def publish(node, config):
        for name in "deny.baseline.sig", "deny.baseline":
            shutil.copy(laptop.folder / name, node.baselines)
        node.line(config=config)
        node.process.send_signal(signal.SIGHUP)

    for node in hit:
        publish(node, {"shared": ["deny"], "enforce": ["deny"]})
    assert miner.wait(60) == -signal.SIGKILL
    publish(spared, {})
    eventually(lambda: "not under `shared`" in run(proof).out, "the third node's copy")
    eventually(lambda: run(proof).summary.endswith("1 behind, 2 ok"), "two nodes")
    assert fleet.nodes()["gpu-9"]["condition"] == "behind"
    publish(spared, {"shared": ["deny"]})
    eventually(lambda: run(proof).status == 0, "the proof")
    assert run(proof).summary.endswith("3 ok; every agent applies deny.baseline")

    run(next(commands)).succeeded()
    assert next(commands, None) is None
    eventually(lambda: [left["kind"] for left in fleet.alerts()] == ["revoked"], "the kill")
    assert fleet.alerts()[0]["killed"] == 1
    fleet("report", "-o", "report.html").succeeded()
    page = Page(laptop.folder / "report.html")
    assert "3 of 3 nodes are well" in page.texts
    assert "100% of GPU jobs were checked in the last 7 days" in page.texts
    assert "on 2 of 3 nodes, in no container image" in page.text
