"""What was withdrawn stays withdrawn, and advice does no harm."""

import json

from harness import FOREIGN, GOOD, digest_of, json_lines, loading


def summary_of(real, target):
    return json_lines(real("explain", target, "--json").succeeded().out)


def test_what_a_later_serial_withdrew_is_no_update(real):
    stranger = GOOD.with_name("sm_35.cubin")
    real.scan(GOOD, FOREIGN, "--serial", "1").succeeded()
    real.run(loading(stranger)).succeeded()
    real.scan(GOOD, "--serial", "2").succeeded()
    assert real.run(loading(FOREIGN)).verdicts == ["unknown"]
    assert summary_of(real, digest_of(FOREIGN))[0]["cause"] == "mining_traits"


def test_a_signed_baseline_is_never_to_be_changed_in_place(real):
    real.scan(FOREIGN).succeeded()
    real("baseline", "keygen", "key.pem").succeeded()
    real("baseline", "sign", real.baseline, "--key", "key.pem").succeeded()
    real.run(loading(GOOD)).succeeded()
    commands = [step["command"] for line in summary_of(real, "1") for step in line["next"]]
    assert any("approve COPY" in command for command in commands)
    assert not any(str(real.baseline) in command for command in commands)
    real("report", "-o", "key.pem").refused(2, "not replaced")


def test_a_replay_keeps_loads_that_had_no_workload(real):
    (known,) = real.trust(GOOD).run(loading(GOOD)).events
    undeclared = {key: value for key, value in known.items() if key not in ("workload", "verdict")}
    lines = [known, {**undeclared, "type": "undeclared"}]
    log = real.write("log", "".join(json.dumps(line) + "\n" for line in lines))
    result = real("verify", "--events", log, "--baseline", real.baseline)
    assert result.status == 1 and "1 undeclared" in result.summary


def test_json_holds_nothing_that_steers_a_terminal(real):
    path = real.write("a\x9b\u202e\u2028é.fatbin", FOREIGN.read_bytes())
    real.scan(GOOD).succeeded()
    result = real.verify(path)
    assert "a\\u009b\\u202e\\u2028é" in result.out
    assert result.events[0]["module"]["path"] == str(path)


def test_a_decision_needs_no_login_name(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    for name in ("SUDO_USER", "USER", "LOGNAME"):
        cuwarden.env.pop(name, None)
    named = FOREIGN, digest_of(FOREIGN)
    cuwarden("baseline", "approve", cuwarden.baseline, *named, "--reason", "ours").succeeded()
    assert cuwarden.sources()[digest_of(FOREIGN)][0]["by"].startswith("uid ")
