"""Signed baselines that change under a running agent."""

import os
import shutil

import pytest
from harness import FOREIGN, GOOD, digest_of, python

TRAIN = ("--default-workload", "train")


@pytest.fixture
def signed(agent):
    """Running, with serial 2 of workload "train", which allows GOOD."""
    agent.warden("baseline", "keygen", "key.pem").succeeded()
    agent.baseline = agent.baselines / "train.baseline"

    def publish(*files, serial, name="train", key="key.pem", flags=()):
        draft = agent.warden.folder / "draft"
        options = ["--workload", "train", "-o", draft, "--serial", serial, *flags]
        draft.unlink(missing_ok=True)
        agent.warden("scan", *files, *options).succeeded()
        agent.warden("baseline", "sign", draft, "--key", key).succeeded()
        for ending in ("", ".sig"):
            os.replace(f"{draft}{ending}", agent.baselines / f"{name}.baseline{ending}")

    agent.publish = publish
    publish(GOOD, serial=2)
    return agent.start(*TRAIN, trust="key.pub")


def verdicts(agent):
    return [agent.verdict_on(GOOD), agent.verdict_on(FOREIGN)]


def test_a_new_baseline_takes_effect_also_for_what_was_loaded_before(signed):
    code = """
        modules = [map_file(name) for name in sys.argv[1:]]
        for _ in sys.stdin:
            for module in modules:
                load(module)
    """
    job = signed.spawn(python(code, GOOD, FOREIGN))
    print(file=job.stdin, flush=True)
    signed.wait_for(2)
    signed.publish(FOREIGN, serial=3)
    assert "serial 3" in signed.wait_for_notice("baseline", "loaded", 2)["reason"]
    signed.warden.finish(job, "\n").succeeded()
    seen = signed.stop()
    assert seen.verdicts == ["known", "unknown", "unknown", "known"]
    assert seen.loads[-1]["baseline"] == digest_of(signed.baseline)
    assert signed.notices("baseline", "refused") == []


@pytest.mark.parametrize(
    "fault", ["other key", "cut short", "older", "older beside", "older instead"]
)
def test_a_bad_file_keeps_the_last_good_one(signed, fault):
    if fault == "other key":
        signed.warden("baseline", "keygen", "other.pem").succeeded()
        signed.publish(FOREIGN, serial=3, key="other.pem")
    elif fault == "cut short":
        signed.baseline.write_bytes(signed.baseline.read_bytes()[:-60])
    else:
        signed.publish(FOREIGN, serial=1, name="train" if fault == "older" else "z")
    if fault == "older instead":
        signed.baseline.unlink()
    refusal = signed.wait_for_notice("baseline", "refused")
    assert refusal["fault"] and ("older" if "older" in fault else "signature") in refusal["reason"]
    assert verdicts(signed) == ["known", "unknown"]
    assert signed.metrics()["cuwarden_baseline_faults"] == 1


def test_a_newer_serial_beside_an_older_one_replaces_it(signed):
    signed.publish(FOREIGN, serial=3, name="a")
    signed.wait_for_notice("baseline", "removed")
    assert verdicts(signed) == ["unknown", "known"]


def test_releases_overlap_and_can_be_removed(signed):
    signed.publish(FOREIGN, serial=1, name="next", flags=["--release", "2"])
    signed.wait_for_notice("baseline", "loaded", 2)
    assert verdicts(signed) == ["known", "known"]
    for name in ("train", "next"):
        (signed.baselines / f"{name}.baseline").unlink()
    signed.wait_for_notice("baseline", "removed", 2)
    assert signed.verdict_on(GOOD) == "undeclared"


def test_an_expired_baseline_stays_in_use(signed):
    signed.publish(FOREIGN, serial=3, flags=["--expires", "2020-01-01"])
    assert signed.wait_for_notice("baseline", "expired")["fault"]
    assert verdicts(signed) == ["unknown", "known"]


def test_a_folder_that_vanishes_changes_nothing(signed):
    shutil.rmtree(signed.baselines)
    assert "stay in use" in signed.wait_for_notice("baseline", "refused")["reason"]
    assert verdicts(signed) == ["known", "unknown"]


def test_a_key_is_rotated_without_a_restart(signed):
    signed.warden("baseline", "keygen", "new.pem").succeeded()
    os.replace(signed.warden.folder / "new.pub", signed.warden.folder / "key.pub")
    signed.publish(FOREIGN, serial=3, key="new.pem")
    signed.wait_for_notice("baseline", "loaded", 2)
    assert verdicts(signed) == ["unknown", "known"]


def test_an_unsigned_baseline_that_is_half_written_is_refused(agent):
    agent.start(*TRAIN)
    baseline = agent.baselines / "train.baseline"
    baseline.write_bytes(baseline.read_bytes()[:-60])
    agent.wait_for_notice("baseline", "refused")
    assert agent.verdict_on(GOOD) == "known"


def test_an_unsigned_baseline_is_not_used(agent):
    agent.warden("baseline", "keygen", "key.pem").succeeded()
    agent.start(*TRAIN, trust="key.pub")
    assert "not signed" in agent.notices("baseline", "refused")[0]["reason"]
    assert agent.verdict_on(GOOD) == "undeclared"


def test_bad_usage(agent):
    scope = ("--cgroup", agent.cgroup, "--listen", "off")
    for flags, words in [
        (["--allow-unsigned"], "--baselines DIR"),
        (["--baselines", "."], "--trust KEY.pem"),
        (["--baselines", ".", "--allow-unsigned", "--trust", "k"], "rule each other out"),
        (["--baselines", "absent", "--allow-unsigned"], "absent: No such file"),
        (["--baselines", ".", "--trust", "absent"], "absent: No such file"),
        (["--baselines", ".", "--allow-unsigned", "--default-workload", "a b"], "a b"),
    ]:
        agent.warden("agent", *scope, *flags).refused(2, words)
    empty = agent.warden.folder / "empty"
    empty.mkdir()
    for cgroup, words in [("", "--cgroup is empty"), (empty, "not a folder of cgroup v2")]:
        flags = ["--baselines", empty, "--allow-unsigned", "--listen", "off", "--cgroup", cgroup]
        agent.warden("agent", *flags).refused(2, words)
