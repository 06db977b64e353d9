"""A running agent takes a new configuration and new keys."""

import json
import signal

from harness import FOREIGN, GOOD, holding


def rewrite(agent, **settings):
    agent.warden.write("agent.yaml", json.dumps({"ring_buffer": "32MiB", **settings}))


def test_a_changed_file_applies_to_a_job_that_runs(agent):
    agent.allow("other", FOREIGN)
    agent.warden("baseline", "revoke", agent.baselines / "other.baseline", GOOD, "--reason", "bad")
    job = agent.start(config={"default_workload": "train"}).spawn(holding(GOOD))
    agent.wait_for(1)
    assert agent.verdict_on(FOREIGN) == "unknown"
    rewrite(agent, default_workload="train", shared="other", enforce="other")
    agent.wait_for_notice("agent", "reloaded")
    assert job.wait(60) == -signal.SIGKILL
    assert agent.wait_for(3)[2]["recheck"]
    assert agent.verdict_on(FOREIGN) == "known"
    assert agent.stop().gaps == []


def test_a_bad_file_leaves_the_last_good_one_and_flags_still_win(agent):
    agent.start("--default-workload", "train")
    for count, (text, words) in enumerate([("enforse: true", '"enforce"'), ("", "is empty")], 1):
        agent.warden.write("agent.yaml", text)
        refused = agent.wait_for_notice("agent", "reload_refused", count)
        assert words in refused["reason"] and refused["fault"]
        assert agent.verdict_on(GOOD) == "known"
    rewrite(agent, default_workload="other")
    agent.wait_for_notice("agent", "reloaded")
    assert agent.verdict_on(GOOD) == "known"


def test_it_says_which_keys_need_a_restart(agent):
    agent.start()
    rewrite(agent, ring_buffer="64MiB", alerts={"max": 5}, default_workload="train")
    agent.wait_for_notice("agent", "reloaded")
    [notice] = agent.notices("agent", "restart_needed")
    assert notice["reason"] == "a change of ring_buffer, alerts takes a restart"
    assert agent.verdict_on(GOOD) == "known"


def test_nothing_is_killed_for_baselines_that_only_a_restart_would_bring(agent):
    folder = str(agent.baselines)
    agent.without_baselines().start()
    rewrite(agent, baselines=folder, allow_unsigned=True, kill_undeclared=True)
    assert "no other key" in agent.wait_for_notice("agent", "restart_needed")["reason"]
    assert agent.verdict_on(GOOD) == "undeclared"


def test_a_new_rollout_holds_everything_back_and_is_no_fault(agent):
    agent.start(config={"rollout": "1"})
    rewrite(agent, rollout="2", kill_undeclared=True)
    assert not agent.wait_for_notice("agent", "restart_needed")["fault"]
    assert agent.verdict_on(FOREIGN) == "undeclared" and agent.events()[0]["action"] == "allowed"


def test_keys_rotate_and_a_withdrawn_one_stops_counting(agent):
    warden, folder = agent.warden, agent.baselines
    stolen = agent.allow("train", FOREIGN, flags=["--release", "forged"], name="forged")
    for key in ("old", "new", "stranger"):
        warden("baseline", "keygen", f"{key}.pem").succeeded()

    def sign(baseline, key):
        warden("baseline", "sign", baseline, "--key", f"{key}.pem").succeeded()

    def trust(*keys, status="reloaded"):
        count = len(agent.notices("agent", status)) + 1
        rewrite(agent, **settings, trust=[f"{key}.pub" for key in keys])
        agent.wait_for_notice("agent", status, count)

    for baseline in (stolen, folder / "train.baseline"):
        sign(baseline, "old")
    settings = {"baselines": str(folder), "default_workload": "train"}
    agent.without_baselines().start(config={**settings, "trust": "old.pub"})
    trust("missing", status="reload_refused")
    trust("stranger")
    assert agent.verdict_on(FOREIGN) == "known"
    trust("old", "new")
    sign(folder / "train.baseline", "new")
    trust("new")
    assert [agent.verdict_on(GOOD), agent.verdict_on(FOREIGN)] == ["known", "unknown"]

    # A key file that is replaced withdraws the old key at SIGHUP.
    sign(stolen, "new")
    agent.wait_for_notice("baseline", "loaded", 3)
    sign(folder / "train.baseline", "old")
    warden.write("new.pub", (warden.folder / "old.pub").read_bytes())
    agent.process.send_signal(signal.SIGHUP)
    agent.wait_for_notice("agent", "reloaded", 4)
    assert [agent.verdict_on(GOOD), agent.verdict_on(FOREIGN)] == ["known", "unknown"]


def test_settings_that_can_match_nothing_warn_at_the_start_and_fail_the_doctor(agent):
    config = {
        "enforce": "trian",
        "rules": [{"user": ["no-such-user", "root", "7"], "enforce": True}],
    }
    checked = agent.warden.plain(agent.line(config=config, command="doctor"))
    failed = [line for line in checked.out.splitlines() if line.startswith("FAILED")]
    assert checked.status == 1 and len(failed) == 2
    assert "trian is enforced, but has no" in failed[0] and "user no-such-user" in failed[1]
    agent.start(config=config)
    assert agent.wait_for_notice("baseline", "missing")["workload"] == "trian"
    assert "no-such-user" in agent.wait_for_notice("agent", "unknown_user")["reason"]


def test_an_enforced_default_workload_with_no_baseline_is_one_fault(agent):
    config = {"default_workload": "trian", "enforce": True}
    checked = agent.warden.plain(agent.line(config=config, command="doctor"))
    assert checked.status == 1 and checked.out.count("FAILED") == 1
    assert agent.start(config=config).wait_for_notice("baseline", "missing")["workload"] == "trian"
    assert agent.metrics()["cuwarden_baseline_faults"] == 1
