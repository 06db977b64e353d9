"""A Slurm of one node, set up as docs/slurm.md says."""

import pytest
from guest import as_user
from node import BOTH_MODULES, BOTH_VERDICTS, verdicts

SLURM_CONF = """
ClusterName=test
SlurmctldHost=gpu-7(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
MessageTimeout=60
MpiDefault=none
SlurmdParameters=config_overrides
NodeName=gpu-7 NodeAddr=127.0.0.1 CPUs=2
PartitionName=gpu Nodes=gpu-7 Default=YES
PartitionName=debug Nodes=gpu-7
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
Prolog=/usr/libexec/cuwarden/slurm-prolog
Epilog=/usr/libexec/cuwarden/slurm-prolog
"""
SETTINGS = """
rules:
  - partition: debug
    workload: train
    enforce: true
slurm:
  claims:
    - accounts: physics
      workloads: train
"""
DECLARED = "--account physics --comment=cuwarden.io/workload=train"


@pytest.fixture(scope="module")
def slurm_started(machine):
    machine.write("/etc/slurm/slurm.conf", SLURM_CONF)
    # Slurm listens only on a machine that has an address besides loopback's own.
    machine.run("ip address add 192.0.2.7/32 dev lo")
    machine.run("systemctl start munge; systemctl start slurmctld slurmd")
    machine.run("until sinfo -h -o %t | grep idle; do sleep 1; done")


@pytest.fixture
def slurm(slurm_started, node):
    node.configure(SETTINGS)
    return node


def test_a_finding_names_the_job_and_not_what_its_environment_says(slurm):
    step = f"srun env SLURM_JOB_ID=7777 sh -c '{BOTH_MODULES}'"
    slurm.write("/tmp/batch", f"#!/bin/sh\n/opt/job/client /opt/job/good\n{step}")
    job = slurm.run(as_user("alice", f"sbatch --parsable --wait {DECLARED} /tmp/batch")).strip()
    events = slurm.events(18)
    assert verdicts(events) == ["known"] * 6 + BOTH_VERDICTS
    expected = {"job": job, "step": "0", "user": "alice", "account": "physics", "partition": "gpu"}
    assert (events[0]["slurm"]["step"], events[-1]["slurm"]) == ("batch", expected)
    [alert] = (a for a in slurm.ask_agent("alerts") if a["id"] == events[-1]["alert"])
    assert (alert["owner"], alert["slurm"]) == (f"job slurm/{job}, user alice", expected)
    assert f"job {job}, step 0, user alice" in slurm.run(f"cuwarden explain {alert['id']}")
    slurm.run('until cuwarden inventory --json | grep -F \'["batch","0"]\'; do sleep 1; done')
    [owner] = (o for o in slurm.ask_agent("inventory") if o.get("job") == f"slurm/{job}")
    assert (owner["slurm"]["job"], owner["slurm"]["account"]) == (job, "physics")


def test_claims_are_limited_and_a_rule_matches_the_partition(slurm):
    refused = DECLARED.replace("physics", "art")
    slurm.run(as_user("bob", f"srun {refused} /opt/job/waiting /opt/job/good"))
    [event] = slurm.events(1)
    assert event["reason"].startswith("user bob may not claim workload train with account art")
    job = "srun -p debug /opt/job/waiting /opt/job/foreign /never /opt/job/good"
    assert slurm.attempt(as_user("bob", job)).status == 137
    assert slurm.events(2)[1]["action"] == "killed"


def test_a_job_in_apptainer(slurm):
    slurm.run("touch /etc/localtime")
    slurm.run(as_user("alice", "apptainer build job.sif /opt/rootfs"))
    contained = f"apptainer exec --nv job.sif /bin/sh -c '{BOTH_MODULES} && sleep 2'"
    slurm.run(as_user("alice", f"srun {DECLARED} {contained}"))
    events = slurm.events(12)
    assert verdicts(events) == BOTH_VERDICTS
    assert {event["slurm"]["user"] for event in events} == {"alice"}


def test_a_user_cannot_pose_as_a_job(slurm):
    slurm.run("systemctl start user@1000")
    folder = "/sys/fs/cgroup/user.slice/user-1000.slice/user@1000.service/slurmstepd.scope/job_1"
    script = f"mkdir -p {folder}; echo 0 >{folder}/cgroup.procs; /opt/job/waiting /opt/job/good"
    slurm.run(f"systemd-run -M alice@ --user --wait sh -c '{script}'")
    [event] = slurm.events(1)
    assert event["cgroup"].endswith("/job_1") and "slurm" not in event


def test_the_alert_of_an_outage_has_a_job_that_came_and_went(slurm):
    slurm.run("systemctl stop cuwarden")
    job = slurm.run(as_user("bob", "srun printenv SLURM_JOB_ID")).strip()
    slurm.run("systemctl start cuwarden")
    [gap] = slurm.wait_for(lambda event: "outage" in event, "the outage")
    assert gap["reason"].endswith(f"Slurm ran 1 job here: {job} of bob") and gap["alert"]
