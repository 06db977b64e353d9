"""The prolog and the agent, for what the Slurm of scripts/machine-check cannot show."""

import os
import subprocess

import pytest
from harness import GOOD, ROOT, loading

SLUID = "s5K1KKYAYG5D00"


@pytest.fixture
def records(tmp_path):
    return tmp_path / "records"


def run_script(records, context="prolog_slurmd", **job):
    env = {f"SLURM_JOB_{name.upper()}": value for name, value in job.items()}
    env |= {"CUWARDEN_SLURM_RECORDS": str(records), "SLURM_SCRIPT_CONTEXT": context}
    subprocess.run(ROOT / "packaging/slurm-prolog", env=env, check=True)


def load_in(agent, job, scope="gpu-7_slurmstepd.scope"):
    group = f"{scope}/{job}/step_3/user"
    (agent.cgroup / group).mkdir(parents=True)
    before = len(agent.events())
    agent.run(loading(GOOD), group=f"{group}/task_0").succeeded()
    return agent.wait_for(before + 1)[before]


def test_a_cgroup_named_by_its_sluid_a_user_from_ldap_and_a_job_that_has_ended(agent, records):
    comment = "nightly\naccount=admin, cuwarden.io/workload=train;x"
    job = {"id": "42", "sluid": SLUID, "user": "carol", "uid": "54321", "account": "art"}
    run_script(records, **job, partition="gpu", comment=comment)
    run_script(records, "epilog_slurmd", **job)
    claims = [{"users": "carol", "workloads": "t*"}]
    event = load_in(
        agent.start(config={"slurm": {"records": str(records), "claims": claims}}), SLUID
    )
    assert (event["verdict"], event["user"]) == ("known", "carol")
    expected = {"job": "42", "step": "3", "user": "carol", "account": "art", "partition": "gpu"}
    assert event["slurm"] == expected


def test_a_job_without_a_record_is_named_and_is_not_killed(agent, records):
    config = {"slurm": {"records": str(records)}, "kill_undeclared": True}
    event = load_in(agent.start("--default-workload", "train", config=config), "job_9")
    assert event["slurm"] == {"job": "9", "step": "3", "user": "root"}
    assert "the prolog has left no record" in event["reason"] and event["action"] == "allowed"
    assert agent.wait_for_notice("agent", "no_slurm_record")["fault"]
    checked = agent.warden.plain(agent.line(config=config, command="doctor"))
    assert "slurm.conf lacks the prolog" in checked.out


def test_no_prolog_is_needed_until_the_settings_say_so(agent):
    event = load_in(agent.start("--default-workload", "train"), "job_9")
    assert (event["verdict"], event["slurm"]["job"]) == ("known", "9")


def test_a_scope_that_a_user_owns_is_no_job(agent):
    (agent.cgroup / "slurmstepd.scope").mkdir()
    os.chown(agent.cgroup / "slurmstepd.scope", 1000, 1000)
    assert "slurm" not in load_in(agent.start(), "job_9", "slurmstepd.scope")


def test_a_record_whose_epilog_never_ran_is_no_job_of_an_outage(agent, records):
    config = {"slurm": {"records": str(records)}}
    run_script(records, id="1")
    agent.start(config=config).stop()
    run_script(records, id="2", sluid=SLUID, user="carol")
    [gap] = agent.start(config=config).stop().gaps
    assert gap["reason"].endswith("Slurm ran 1 job here: 2 of carol")


def test_a_prolog_that_cannot_write_drains_no_node(records):
    records.write_text("not a folder")
    run_script(records, id="1")
