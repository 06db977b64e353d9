"""Files of format version 1, which every later release must read. They are never made again."""

import contextlib
import shutil
import sqlite3

import pytest
import zstandard
from harness import FIXTURES, ROOT, digest_of, json_lines, loading

DEMO = ROOT / "demo/modules"
TRUST = ["--baseline", "train.baseline", "--trust", "key.pub"]


@pytest.fixture
def warden(real):
    shutil.copytree(FIXTURES / "format-1", real.folder, dirs_exist_ok=True)
    shutil.move(real.folder / "state", real.state)
    real.events = real.folder / "new-events.jsonl"
    return real


def recorded(warden, name):
    return json_lines((warden.folder / name).read_text())


def as_far_as(pinned, value):
    """The value without the fields that later releases have added."""
    if isinstance(pinned, dict) and isinstance(value, dict):
        return {name: as_far_as(pinned[name], value[name]) for name in value if name in pinned}
    if isinstance(pinned, list) and isinstance(value, list) and len(pinned) == len(value):
        return [as_far_as(*pair) for pair in zip(pinned, value, strict=True)]
    return value


def unpacked(baseline):
    return zstandard.ZstdDecompressor().decompressobj().decompress(baseline.read_bytes())


def test_the_baseline_and_its_signature(warden):
    warden("baseline", "verify-signature", "train.baseline", "--trust", "key.pub").succeeded()
    pinned = json_lines(unpacked(warden.baseline).decode())
    shown = warden("baseline", "show", "--json", "--kernels", warden.baseline).succeeded()
    assert as_far_as(pinned, json_lines(shown.out)) == pinned

    # `equivalent` holds only while code1 gives the digests that it gave then.
    files = {
        DEMO / "model.fatbin": "known",
        DEMO / "model-rebuilt.fatbin": "equivalent",
        FIXTURES / "sm_100-lineinfo.cubin": "equivalent",
        DEMO / "model-tampered.fatbin": "modified",
        FIXTURES / "sm_35.cubin": "revoked",
    }
    result = warden.run(loading(*files), "--trust", "key.pub").succeeded()
    assert result.verdicts == list(files.values())


def test_the_state_folder(warden):
    pinned = recorded(warden, "alerts.jsonl")
    assert as_far_as(pinned, warden.alerts("--all")) == pinned
    causes = {alert["id"]: warden.explain(alert["id"])[0]["cause"] for alert in pinned}
    assert [causes[number] for number in sorted(causes)] == [
        *("tampering_or_rebuild", "mining_traits", "revoked", "unreadable", "new_code", "uncovered")
    ]
    _, explanation = warden.explain(1)
    assert explanation["nearest"]["changed"] == ["_Z14update_weightsPfPKff"]
    assert explanation["process"]["command"][0] == "/srv/workload"
    assert "notes" not in explanation
    assert "5 alerts need a decision" in warden("report").succeeded().out

    # A later finding still joins its alert.
    warden.run(loading(DEMO / "model-tampered.fatbin"), "--keep-days", "36500").succeeded()
    assert [(a["id"], a["count"]) for a in warden.alerts("--kind", "modified")] == [(1, 2)]


def test_the_event_log(warden):
    pinned = recorded(warden, "events.jsonl")
    result = warden("verify", "--events", "events.jsonl", *TRUST, "--json")
    assert result.status == 1 and f"replayed {len(pinned)} events" in result.summary

    def essence(event):
        return event["type"], event.get("verdict"), event.get("module"), event["process"]["pid"]

    assert list(map(essence, json_lines(result.out))) == list(map(essence, pinned))


def test_a_newer_state_folder_is_refused_and_left_alone(warden):
    with contextlib.closing(sqlite3.connect(warden.state / "alerts.db")) as database:
        database.execute("PRAGMA user_version = 2")
    before = digest_of(warden.state / "alerts.db")
    words = "format 2", "upgrade cuwarden"
    for command in (["alerts"], ["alerts", "ack", 1, "--by", "oncall"], ["explain", 1], ["report"]):
        warden(*command).refused(2, *words)
    warden.run(["true"], "--state", warden.state).refused(125, *words)
    assert "upgrade cuwarden" in warden.run(loading(DEMO / "scanner-style.ptx")).succeeded().err
    assert digest_of(warden.state / "alerts.db") == before


def test_a_newer_event_log_or_baseline_is_refused(warden):
    log = (warden.folder / "events.jsonl").read_text()
    warden.write("newer.jsonl", log + log.replace('"schema":1', '"schema":2'))
    warden("verify", "--events", "newer.jsonl", *TRUST).refused(2, "schema 2", "upgrade cuwarden")
    newer = unpacked(warden.baseline).replace(b'"version":1', b'"version":2')
    warden.write("newer.baseline", zstandard.compress(newer))
    warden("baseline", "show", "newer.baseline").refused(2, "version 2", "upgrade cuwarden")
