"""Cases in which commands could differ on what is trusted, and editions that must stay replaced."""

import json
import shutil

import pytest
from formats import fatbin_entries, image_of, make_fatbin
from harness import BUILD, FIXTURES, FOREIGN, GOOD, ROOT, digest_of, json_lines, loading

DEMO = ROOT / "demo/modules"
MODEL, REBUILT = DEMO / "model.fatbin", DEMO / "model-rebuilt.fatbin"
GENERATOR = BUILD / "tests/libgenerator.so"
TRAIN = ("--default-workload", "train")
WHY = ["--by", "platform-team", "--reason", "reviewed"]


def scan(warden, name, *arguments, workload="train"):
    warden("scan", *arguments, "--workload", workload, "-o", name).succeeded()
    return warden.folder / name


def edit(warden, command, baseline, *arguments):
    return warden("baseline", command, baseline, *arguments, *WHY)


def flags_for(baselines):
    return [word for baseline in baselines for word in ("--baseline", baseline)]


def run(warden, files, *baselines):
    return warden("run", *flags_for(baselines), "--events", warden.events, "--", *loading(*files))


def verify(warden, arguments, *baselines):
    result = warden("verify", *arguments, *flags_for(baselines), "--json")
    result.events = json_lines(result.out)
    return result


def record(warden, files, baseline):
    """Adds the loads to the file "log"."""
    events = run(warden, files, baseline).succeeded().events
    with open(warden.folder / "log", "a") as log:
        log.writelines(json.dumps(event) + "\n" for event in events)


def replay(warden, *baselines, flags=()):
    return verify(warden, ["--events", "log", *flags], *baselines)


def cause_of(warden, target, *baselines):
    return warden.explain(target, *flags_for(baselines))[0]["cause"]


def test_the_replay_judges_each_workload_by_its_own_baselines(real):
    train, serve = scan(real, "train", GOOD), scan(real, "serve", MODEL, workload="serve")
    for baseline in (train, serve):
        record(real, [GOOD, MODEL], baseline)
    replayed = replay(real, train, serve)
    assert sorted((e["workload"], e["module"]["digest"], e["verdict"]) for e in replayed.loads) == (
        sorted(
            [
                ("train", digest_of(GOOD), "known"),
                ("train", digest_of(MODEL), "unknown"),
                ("serve", digest_of(GOOD), "unknown"),
                ("serve", digest_of(MODEL), "known"),
            ]
        )
    )
    assert replayed.status == 1


def test_named_baselines_of_several_workloads_count_together(real):
    train, serve = scan(real, "train", GOOD), scan(real, "serve", MODEL, workload="serve")
    record(real, [GOOD, MODEL], train)
    assert replay(real, train, serve, flags=["--workload", "train"]).verdicts == ["known"] * 2
    assert run(real, [GOOD, MODEL], train, serve).verdicts == ["known"] * 2
    assert verify(real, [GOOD, MODEL], train, serve).verdicts == ["known"] * 2


@pytest.fixture
def apart(cuwarden):
    """One baseline lists MODEL, and another revokes it by its digest alone."""
    listing, revoking = scan(cuwarden, "listing", MODEL), scan(cuwarden, "revoking", GOOD)
    edit(cuwarden, "revoke", revoking, digest_of(MODEL)).succeeded()
    return listing, revoking


@pytest.fixture
def merged(cuwarden, apart):
    cuwarden("baseline", "merge", *apart, "-o", "merged").succeeded()
    assert verify(cuwarden, [REBUILT], "merged").verdicts == ["revoked"]
    return cuwarden.folder / "merged"


@pytest.mark.parametrize("target", [REBUILT, digest_of(REBUILT)], ids=["file", "digest"])
def test_explain_sees_a_revocation_by_digest_in_a_rebuilt_copy(cuwarden, apart, merged, target):
    copy = scan(cuwarden, "copy", REBUILT)
    cuwarden("baseline", "merge", merged, copy, "-o", "all").succeeded()
    for baselines in (["all"], [merged, copy], [*apart, copy]):
        assert verify(cuwarden, [REBUILT], *baselines).verdicts == ["revoked"]
        assert cause_of(cuwarden, target, *baselines) == "revoked"
        *_, explanation = cuwarden.explain(target, *flags_for(baselines))
        assert "platform-team" in str(explanation.get("revoked"))


def test_approve_sees_a_revocation_by_digest_in_a_rebuilt_copy(cuwarden, merged):
    before = merged.read_bytes()
    edit(cuwarden, "approve", merged, REBUILT).refused(2, "revoked by platform-team")
    assert merged.read_bytes() == before


def judge_by_run(warden, *baselines):
    return run(warden, [GOOD, MODEL], *baselines)


def judge_by_verify(warden, *baselines):
    result = verify(warden, [GOOD, MODEL], *baselines)
    result.events.sort(key=lambda event: event["module"]["digest"] != digest_of(GOOD))
    return result


def judge_by_replay(warden, *baselines):
    record(warden, [GOOD, MODEL], scan(warden, "recording", FOREIGN))
    return replay(warden, *baselines)


def judge_by_explain(warden, *baselines):
    results = [warden("explain", "--json", file, *flags_for(baselines)) for file in (GOOD, MODEL)]
    results[0].events = [{**json_lines(result.out)[1], "type": "file"} for result in results]
    return results[0]


@pytest.mark.parametrize(
    "judge", [judge_by_run, judge_by_verify, judge_by_replay, judge_by_explain]
)
def test_an_edition_is_replaced_by_a_higher_serial(real, judge):
    newer = scan(real, "newer", GOOD, "--serial", "2")
    older = scan(real, "older", MODEL, "--serial", "1")
    unnumbered = scan(real, "unnumbered", MODEL)
    for baselines in ([older, newer], [newer, older], [unnumbered, newer]):
        result = judge(real, *baselines)
        assert result.verdicts == ["known", "unknown"]
        assert "warning" in result.err and "serial" in result.err

    for beside in (
        scan(real, "equal", MODEL, "--serial", "2"),
        scan(real, "overlapping", MODEL, "--serial", "1", "--release", "other"),
    ):
        result = judge(real, beside, newer)
        assert result.verdicts == ["known", "known"] and "serial" not in result.err


def test_explain_finds_no_update_in_a_replaced_edition(cuwarden):
    older = scan(cuwarden, "older", GOOD, MODEL, "--serial", "1")
    newer = scan(cuwarden, "newer", GOOD, "--serial", "2")
    assert cause_of(cuwarden, MODEL, older, newer) == "new_code"


def test_a_module_that_is_revoked_through_one_image_vouches_for_no_other(real):
    cubin, _ = fatbin_entries(GOOD.read_bytes())
    alone = [real.write("a.cubin", image_of(cubin)), real.write("b.fatbin", make_fatbin([cubin]))]
    baseline = scan(real, "train", GOOD)
    assert verify(real, alone, baseline).verdicts == ["equivalent"] * 2

    edit(real, "revoke", baseline, FIXTURES / "sm_90.ptx").succeeded()
    assert verify(real, [GOOD], baseline).verdicts == ["revoked"]
    assert verify(real, alone, baseline).verdicts == ["unknown"] * 2
    assert cause_of(real, alone[0], baseline) not in ("known", "update")
    assert run(real, alone, baseline).verdicts == ["unknown"] * 2

    # Another module, which is not revoked, still vouches for the image.
    other = real.write("other", make_fatbin([cubin, *fatbin_entries(MODEL.read_bytes())]))
    edit(real, "approve", baseline, other).succeeded()
    assert verify(real, alone, baseline).verdicts == ["equivalent"] * 2


DECISIONS = [
    ("approve", MODEL),
    ("approve", MODEL, "--undo"),
    ("approve", GENERATOR, "--generator"),
    ("approve", GENERATOR, "--generator", "--undo"),
    ("revoke", FOREIGN),
    ("revoke", FOREIGN, "--undo"),
]


def serial_after(warden, decision, *flags):
    command, *arguments = decision
    edit(warden, command, warden.baseline, *arguments, *flags).succeeded()
    return warden.records()[0].get("serial")


def test_each_decision_raises_the_serial(cuwarden):
    cuwarden.scan(GOOD, "--serial", "0").succeeded()
    assert [serial_after(cuwarden, decision) for decision in DECISIONS] == [1, 2, 3, 4, 5, 6]
    assert [serial_after(cuwarden, d, "--serial", "40") for d in DECISIONS] == [40] * 6


def test_revoking_warns_where_there_is_no_serial(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    assert [serial_after(cuwarden, decision) for decision in DECISIONS] == [None] * 6
    told = edit(cuwarden, "revoke", cuwarden.baseline, MODEL).succeeded().err
    assert "warning" in told and "serial" in told
    for target, flags in [(FOREIGN, ["--serial", "1"]), (GOOD, [])]:
        told = edit(cuwarden, "revoke", cuwarden.baseline, target, *flags).succeeded().err
        assert "warning" not in told


class Publisher:
    """Signs editions of workload "train", and copies them to the agent's folder."""

    def __init__(self, agent):
        self.warden = agent.warden
        self.published = agent.baselines / "train.baseline"
        for key in ("key.pem", "other.pem"):
            self.warden("baseline", "keygen", key).succeeded()

    def sign(self, baseline, key="key.pem"):
        self.warden("baseline", "sign", baseline, "--key", key).succeeded()
        return baseline

    def edition(self, file, serial, key="key.pem"):
        return self.sign(scan(self.warden, f"edition-{serial}", file, "--serial", serial), key)

    def publish(self, baseline):
        for ending in ("", ".sig"):
            shutil.copy(f"{baseline}{ending}", f"{self.published}{ending}")


@pytest.fixture
def publisher(agent):
    return Publisher(agent)


def test_the_earlier_signed_file_does_not_undo_a_revocation(agent, publisher):
    earlier = publisher.edition(GOOD, 1)
    revoking = shutil.copy(earlier, agent.warden.folder / "revoking")
    edit(agent.warden, "revoke", revoking, GOOD).succeeded()
    publisher.publish(publisher.sign(revoking))
    assert agent.start(*TRAIN, trust="key.pub").verdict_on(GOOD) == "revoked"

    seen = len(agent.events("baseline"))
    publisher.publish(earlier)
    notice = agent.wait_for(seen + 1, "baseline")[seen]
    assert (notice["status"], agent.verdict_on(GOOD)) == ("refused", "revoked")


@pytest.fixture
def stopped(agent, publisher):
    """An agent that has run with serial 2, which allows GOOD."""
    publisher.publish(publisher.edition(GOOD, 2))
    agent.start(*TRAIN, trust="key.pub").stop()
    agent.events_file.unlink()
    return agent


def verdicts(agent):
    return [agent.verdict_on(GOOD), agent.verdict_on(MODEL)]


@pytest.mark.parametrize("fault", ["older", "older under another name", "cut short", "other key"])
def test_the_last_good_baseline_outlasts_a_restart(stopped, publisher, fault):
    if fault == "older under another name":
        publisher.published.unlink()
        publisher.published = publisher.published.with_name("renamed.baseline")
    if fault == "cut short":
        publisher.published.write_bytes(publisher.published.read_bytes()[:-60])
    elif fault == "other key":
        publisher.publish(publisher.edition(MODEL, 3, "other.pem"))
    else:
        publisher.publish(publisher.edition(MODEL, 1))
    # The second start shows that a refusal does not cost the kept copy.
    for starts in (1, 2):
        assert verdicts(stopped.start(*TRAIN, trust="key.pub")) == ["known", "unknown"]
        assert stopped.wait_for_notice("baseline", "refused", starts)["fault"]
        stopped.stop()
    assert any((stopped.state / "last-good").iterdir())


def test_a_kept_baseline_needs_a_key_that_is_still_trusted(stopped):
    assert stopped.start(*TRAIN, trust="other.pub").verdict_on(GOOD) == "undeclared"


def test_a_deleted_baseline_stays_deleted_and_its_serial_stays_known(stopped, publisher):
    publisher.published.unlink()
    assert stopped.start(*TRAIN, trust="key.pub").verdict_on(GOOD) == "undeclared"
    stopped.stop()
    publisher.publish(publisher.edition(MODEL, 1))
    assert stopped.start(*TRAIN, trust="key.pub").verdict_on(MODEL) != "known"
    assert "serial" in stopped.wait_for_notice("baseline", "refused")["reason"]


def test_the_replay_of_a_run_with_several_workloads_uses_them_together(real):
    base, train = scan(real, "base", GOOD, workload="base"), scan(real, "train", MODEL)
    events = run(real, [MODEL, FOREIGN], base, train).events
    assert [event["workloads"] for event in events] == [["base", "train"]] * 2
    real.write("log", "".join(json.dumps(event) + "\n" for event in events))
    edit(real, "revoke", base, MODEL).succeeded()
    edit(real, "approve", train, FOREIGN, digest_of(FOREIGN)).succeeded()
    assert run(real, [MODEL, FOREIGN], base, train).verdicts == ["revoked", "known"]
    assert replay(real, base, train).verdicts == ["revoked", "known"]


def test_no_serial_is_lowered_or_passed_over_in_silence(cuwarden):
    first = scan(cuwarden, "first", GOOD, MODEL, "--serial", "1")
    second = scan(cuwarden, "second", GOOD, "--serial", "2")
    assert "serial is now 3" in edit(cuwarden, "revoke", second, FOREIGN).succeeded().err
    merged = cuwarden("baseline", "merge", first, second, "-o", "both").succeeded()
    assert "may trust again what the later edition withdrew" in merged.err
    assert "will refuse" in edit(cuwarden, "revoke", second, MODEL, "--serial", "1").err
    assert "will refuse" in cuwarden("scan", GOOD, "--workload", "train", "-o", first).err


def test_an_edit_of_the_same_edition_does_not_undo_a_revocation(agent, publisher):
    earlier = publisher.edition(GOOD, 1)
    revoking, approving = (shutil.copy(earlier, agent.warden.folder / name) for name in "ab")
    edit(agent.warden, "revoke", revoking, GOOD).succeeded()
    edit(agent.warden, "approve", approving, MODEL).succeeded()
    publisher.publish(publisher.sign(revoking))
    agent.start(*TRAIN, trust="key.pub")
    with agent.paused():
        publisher.publish(publisher.sign(approving))
    assert "lacks its revocation" in agent.wait_for_notice("baseline", "refused")["reason"]
    assert agent.verdict_on(GOOD) == "revoked"
