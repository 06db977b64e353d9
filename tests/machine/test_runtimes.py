"""Containers as a node with systemd runs them, with the agent in its unit."""

import subprocess

from cluster import CHART
from guest import as_user
from node import BOTH_MODULES, BOTH_VERDICTS, DRIVER, verdicts
from runtimes import IMAGE, LABEL
from servers import program

ENFORCED = "enforce: train\nkill_undeclared: true\n"
# A container that ends at once may take its records along before an emulated agent reads them.
JOB = f"/bin/sh -c '{BOTH_MODULES} && sleep 2'"
CTR_RUN = (
    f"ctr run --rm --mount type=bind,src={DRIVER},dst={DRIVER},options=rbind:ro"
    f" --runc-systemd-cgroup --label {LABEL}=train"
)


def start_containerd(node):
    node.run("systemctl start containerd; ctr image import /mnt/trainer.tar")


def test_containerd_with_the_systemd_cgroup_driver(node):
    node.configure()
    start_containerd(node)
    node.run(f"{CTR_RUN} --cgroup machine.slice:containerd:one {IMAGE} one {JOB}")
    events = node.events(12)
    assert verdicts(events) == BOTH_VERDICTS
    assert events[-1]["cgroup"] == "/machine.slice/containerd-one.scope"
    assert (events[-1]["container"]["image"], events[-1]["workload"]) == (IMAGE, "train")


def test_enforcement_spares_a_good_container_and_kills_at_a_foreign_module(node):
    node.configure(ENFORCED)
    start_containerd(node)
    job = "/opt/job/waiting /opt/job/good /opt/job/good /opt/job/foreign /never /opt/job/good"
    killed = node.attempt(f"{CTR_RUN} --cgroup machine.slice:containerd:two {IMAGE} two {job}")
    seen = [(event["verdict"], event["action"]) for event in node.events(2)]
    assert killed.status == 137 and seen == [("known", "allowed"), ("unknown", "killed")]


def test_rootless_podman(node):
    node.configure()
    node.run("systemctl start user@1000")
    options = f"--rm --network none -v {DRIVER}:{DRIVER}:ro --annotation {LABEL}=train"
    node.run(as_user("alice", f"podman run {options} oci-archive:/mnt/trainer.tar {JOB}"))
    events = node.events(12)
    assert verdicts(events) == BOTH_VERDICTS
    assert events[-1]["container"]["unverified"] and events[-1]["user"] == "alice"
    assert "/user@1000.service/" in events[-1]["cgroup"]


def test_the_charts_capabilities_are_enough_under_the_seccomp_profile_of_cri_o(node):
    """CRI-O and Podman take their profile from one library."""
    render = [program("helm"), "template", CHART, "--set", "image.repository=a"]
    rendered = subprocess.check_output([*render, "-s", "templates/daemonset.yaml"], text=True)
    listed = rendered.split(" add:\n")[1].split("volumeMounts:")[0]
    capabilities = [line.split()[1] for line in listed.strip().splitlines()]

    def check(names):
        options = "--rm --pid host --network none --cgroupns host --cap-drop ALL"
        options += "".join(f" --cap-add {name}" for name in names)
        options += " -v /sys/fs/cgroup:/sys/fs/cgroup:ro -v /usr/bin/cuwarden:/cuwarden:ro"
        doctor = "/cuwarden doctor --state /dev/shm"
        return node.attempt(f"podman run {options} oci-archive:/mnt/trainer.tar {doctor}")

    assert check(capabilities).status == 0
    refused = check(set(capabilities) - {"PERFMON"})
    assert refused.status == 1 and "add the capability PERFMON" in refused.out
