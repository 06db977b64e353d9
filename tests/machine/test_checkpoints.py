"""Jobs that CRIU saves and restores."""

import secrets

import pytest
from node import verdicts

ACTION = "--action-script /usr/libexec/cuwarden/criu-action"
KILLED_BY_SIGTRAP = "133"


class SavedJob:
    """It has loaded a good module, and loads a foreign one at once when it is restored."""

    def __init__(self, node, options="", waits=False, first=""):
        self.node, self.folder = node, f"/tmp/{secrets.token_hex(4)}"
        node.write(
            f"{self.folder}/job",
            "/opt/job/waiting /opt/job/good go /opt/job/foreign >loads; echo $? >status\n",
        )
        node.run(f"""
            cd {self.folder}; mkdir images
            setsid sh job </dev/null >/dev/null 2>&1 &
            until [ -s loads ]; do sleep 0.1; done
            {first}
            criu dump -t $! -D images -o log {options} || {{ tail images/log; exit 1; }}
            cp loads loads.saved; {"" if waits else "touch go"}""")

    def restore(self):
        self.node.run(f"""
            cd {self.folder}; rm -f status; cp loads.saved loads
            criu restore -d -D images -o log || {{ tail images/log; exit 1; }}""")
        return self

    def status(self):
        wait = "touch go; until [ -s status ]; do sleep 0.1; done; sleep 1"
        return self.node.run(f"cd {self.folder}; {wait}; cat status").strip()


@pytest.fixture
def node(node):
    node.configure("default_workload: train\n")
    return node


def restored(node):
    return node.wait_for(lambda e: "restored from a checkpoint" in e["reason"], "the report")


def test_a_job_survives_under_an_agent_and_needs_cleaning_without_one(node):
    job = SavedJob(node)
    assert job.restore().status() == "0"
    [gap] = restored(node)
    assert gap["type"] == "uncovered"
    assert sorted(verdicts(node.events(3))) == ["known", "uncovered", "unknown"]

    node.run("systemctl stop cuwarden")
    assert job.restore().status() == KILLED_BY_SIGTRAP
    cleaned = node.attempt(f"cuwarden clean-checkpoint {job.folder}/images").succeeded()
    assert "removed 0" not in cleaned.err and "libcuda.so.1" in cleaned.err
    assert job.restore().status() == "0"

    # An agent that watches another cgroup must not harm it either.
    node.run("systemctl start cuwarden")
    job = SavedJob(node)
    confined = "--cgroup /sys/fs/cgroup/init.scope --state /tmp/state --events /dev/null"
    node.run("systemctl stop cuwarden")
    node.run(f"systemd-run --unit confined -p Type=notify cuwarden agent {confined}")
    status = job.restore().status()
    node.run("systemctl stop confined")
    assert status == "0"


def test_a_job_that_the_action_script_has_cleaned_gets_its_probes_back(node):
    job = SavedJob(node, ACTION, waits=True)
    assert "removed 0" in node.attempt(f"cuwarden clean-checkpoint {job.folder}/images").err
    job.restore()
    [gap] = restored(node)
    assert gap["process"]["exe"] == "/opt/job/waiting"
    assert job.status() == "0"
    assert verdicts(node.events(3)) == ["known", "uncovered", "unknown"]


def test_the_pre_dump_that_a_checkpoint_builds_on_is_cleaned_too(node):
    first = "mkdir early; criu pre-dump -t $! -D early"
    job = SavedJob(node, "--track-mem --prev-images-dir ../early", first=first)
    checksums = f"cksum {job.folder}/early/pages-*"
    before = node.run(checksums)
    node.run(f"systemctl stop cuwarden; cuwarden clean-checkpoint {job.folder}/images")
    status = job.restore().status()
    node.run("systemctl start cuwarden")
    assert status == "0" and node.run(checksums) != before
