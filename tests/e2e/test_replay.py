"""`verify --events` says what another baseline would have flagged."""

import json
import shutil

import pytest
from harness import BUILD, FOREIGN, GOOD, ROOT, digest_of, json_lines, loading, python

DEMO = ROOT / "demo/modules"
MODEL, REBUILT, TAMPERED = (DEMO / f"model{v}.fatbin" for v in ("", "-rebuilt", "-tampered"))
WHY = ["--by", "platform-team", "--reason", "reviewed"]


def record(warden, command, *flags):
    events = warden.run(command, *flags).events
    return warden.write("log", "".join(json.dumps(event) + "\n" for event in events))


def replay(warden, *flags, **options):
    flags = flags if "--events" in flags else ("--events", "log", *flags)
    result = warden("verify", "--baseline", warden.baseline, "--json", *flags, **options)
    result.events = json_lines(result.out)
    return result


@pytest.mark.parametrize(
    "trusted", [[MODEL, GOOD], [REBUILT], [TAMPERED, FOREIGN], [MODEL, GOOD, TAMPERED, FOREIGN]]
)
def test_a_replay_agrees_with_a_real_run(real, trusted):
    workload = loading(MODEL, GOOD, TAMPERED, FOREIGN)
    record(real.trust(MODEL, GOOD), workload)
    real.scan(*trusted).succeeded()
    alerts = real.alerts()
    replayed = replay(real)
    assert real.alerts() == alerts
    live = real.run(workload, "--error-exitcode", "1")
    for field in ("verdict", "reason", "module", "nearest", "mining_traits"):
        assert [e.get(field) for e in replayed.events] == [e.get(field) for e in live.events]
    assert replayed.status == live.status


def test_without_a_store_the_code_comes_from_a_file_or_the_previous_baseline(real):
    by_path = python("load(sys.argv[1].encode(), 'cuModuleLoad')", MODEL)
    real.trust(MODEL)
    previous = shutil.copy(real.baseline, real.folder / "previous")
    from_file = record(real, by_path).read_text()
    record(real, loading(MODEL, MODEL, MODEL))
    real.scan(REBUILT).succeeded()

    blind = replay(real)
    assert (blind.status, blind.verdicts) == (1, ["unknown"])
    assert "may yet be equivalent" in blind.err and "replayed 3 events" in blind.summary
    assert replay(real, "--previous", previous).succeeded().verdicts == ["equivalent"]
    assert replay(real, "--events", "-", stdin=from_file).verdicts == ["equivalent"]


def test_an_equivalent_module_stays_so_while_its_baseline_is_kept_whole(real):
    record(real.trust(MODEL), loading(REBUILT), "--state", real.state)
    assert replay(real).verdicts == ["equivalent"]
    real.scan(MODEL, GOOD).succeeded()
    assert replay(real).verdicts == ["equivalent"]
    real("baseline", "revoke", real.baseline, MODEL, *WHY).succeeded()
    assert replay(real).verdicts == ["unknown"]
    real("baseline", "revoke", real.baseline, digest_of(REBUILT), *WHY).succeeded()
    assert replay(real).verdicts == ["revoked"]


def test_generated_code_is_judged_by_its_generator(real):
    library = BUILD / "tests/libgenerator.so"
    workload = python(f"ctypes.CDLL('{library}').generate(read('{DEMO}/scanner-style.ptx'))")
    approval = ["baseline", "approve", real.baseline, "--generator", library, *WHY]
    record(real.trust(GOOD), workload)
    real(*approval).succeeded()
    assert replay(real).succeeded().verdicts == ["generated"]

    # What was generated leaves no evidence.
    shutil.rmtree(real.state)
    record(real, workload)
    assert replay(real).succeeded().verdicts == ["generated"]
    real(*approval, "--undo").succeeded()
    assert replay(real).verdicts == ["unknown"]


def test_blindness_other_workloads_and_damage_are_never_clean(real):
    log = record(real.trust(GOOD), loading(GOOD)).read_text()
    gap = record(real, [BUILD / "tests/launcher-static", "true"]).read_text()

    def replaying(text, *flags):
        real.write("log", text)
        return replay(real, *flags)

    assert replaying(log + '\n{"schema":1,"type":"of a later release"}').status == 0
    with_gap = replaying(log + gap)
    assert (with_gap.status, with_gap.gaps[0]["type"]) == (1, "uncovered")
    for damage in (log[:90], log.replace("sha256:", "md5:"), "[]", "{}"):
        damaged = replaying(log + damage)
        assert (damaged.status, damaged.verdicts) == (2, ["known"])
        assert "log: line 2" in damaged.err

    others = log.replace('"train"', '"serve"')
    assert "but not 1 of other workloads" in replaying(log + others).succeeded().summary
    replaying(others).refused(2, "no event of the workload train", "--workload")
    assert replaying(others, "--workload", "serve").verdicts == ["known"]
    replaying("").refused(2, "no event")
    replay(real, GOOD).refused(2, "--events")
    real("verify", "--baseline", real.baseline).refused(2, "PATH or --events")
