"""With more baselines than it keeps open, the agent opens each when a job needs it."""

import hashlib
import shutil
import struct

import pytest
from harness import FIXTURES, GOOD, ROOT, loading
from runtimes import eventually

MODEL = ROOT / "demo/modules/model.fatbin"
TAMPERED = ROOT / "demo/modules/model-tampered.fatbin"
SKIPPABLE_FRAME = 0x184D2A50
SEAL_SIZE = 40


@pytest.fixture
def crowded(agent):
    """The first baseline alone fills the room for those that are always open."""
    first = agent.allow("a-large-one", FIXTURES / "sm_35.cubin")
    padding = 64 << 20
    body = first.read_bytes()[:-SEAL_SIZE] + struct.pack("<II", SKIPPABLE_FRAME, padding)
    body += bytes(padding)
    first.write_bytes(
        body + struct.pack("<II", SKIPPABLE_FRAME, 32) + hashlib.sha256(body).digest()
    )
    agent.allow("serve", MODEL)
    return agent


def test_a_closed_baseline_judges_and_holds_like_an_open_one(crowded):
    crowded.start(config={"rules": [{"cgroup": "/*/serve", "workload": "serve"}]})
    crowded.run(loading(GOOD)).succeeded()
    assert crowded.wait_for(1)[0]["held_by"]["workload"] == "train"
    # Damage to the file must not cost the last good baseline, which was never in memory.
    eventually(lambda: len(list((crowded.state / "last-good").iterdir())) == 4, "the copies")
    (crowded.baselines / "serve.baseline").write_bytes(b"damaged")
    crowded.run(loading(MODEL, TAMPERED), group="serve").succeeded()
    known, modified = crowded.wait_for(3)[1:]
    assert (known["verdict"], modified["verdict"]) == ("known", "modified")
    crowded.stop()
    _, explanation = crowded.warden.explain(modified["alert"], "--state", crowded.state)
    assert explanation["nearest"]["changed"] == modified["nearest"]["changed"]["names"]


def test_a_baseline_that_cannot_be_opened_kills_nobody_and_is_told(crowded):
    crowded.start("--default-workload", "serve", "--enforce", config={"kill_undeclared": True})
    eventually(lambda: len(list((crowded.state / "last-good").iterdir())) == 4, "the copies")
    shutil.rmtree(crowded.state / "last-good")
    (crowded.baselines / "serve.baseline").write_bytes(b"damaged")
    crowded.run(loading(MODEL)).succeeded()
    assert [event["type"] for event in crowded.wait_for(1)] == ["lost"]
    assert crowded.wait_for_notice("agent", "baseline_unreadable")["workload"] == "serve"
