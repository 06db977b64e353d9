"""From a process to its container to its workload, with the real agent and real runtimes."""

import json
import os
import shlex
import shutil
import signal
import subprocess

import pytest
from agents import inside
from harness import CLIENT, FOREIGN, GOOD, loading, python
from runtimes import (
    IMAGE,
    LABEL,
    Containerd,
    Docker,
    Podman,
    Podman5,
    Runc,
    briefly,
    cgroup_path,
    eventually,
    remove_empty_cgroups,
)

ID = "ab" * 32
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# Says when it has the driver, and loads when it is told to.
LOAD_ON_CUE = "cuda(); print(flush=True); input(); load(read(sys.argv[1]))"
LOAD_AS_NOBODY = (
    "cuda(); module = read(sys.argv[1]); os.setuid(65534); load(module); print(flush=True); input()"
)


def loading_and_waiting(file):
    return python("load(read(sys.argv[1])); sys.stdin.read()", file)


def loads(agent, count):
    """CLIENT makes all six calls, of which one is enough."""

    def found():
        events = [event for event in agent.events() if event.get("api") == "cuModuleLoadData"]
        return len(events) >= count and events

    return eventually(found, f"{count} loads")


def by_container(events):
    return {event["container"]["id"]: event for event in events}


@pytest.mark.parametrize("kind", [Runc, Containerd, Podman, Podman5, Docker])
def test_two_containers_load_one_module_and_each_is_judged_by_its_own_workload(agent, driver, kind):
    agent.allow("serve", FOREIGN)
    agent.start()
    with kind(agent.cgroup, driver) as runtime:
        on_cue = briefly(python(LOAD_ON_CUE, GOOD))
        train, serve = (runtime.start(on_cue, workload) for workload in ("train", "serve"))
        for container in train, serve:
            assert container.client.stdout.readline(), container.finish().err
        for container in train, serve:
            print(file=container.client.stdin, flush=True)
        # It loads at once, and its runtime soon removes it.
        brief = runtime.run(briefly([CLIENT, GOOD]), "train")
        unlabelled = runtime.run(briefly(["env", f"{LABEL}=train", CLIENT, GOOD]))
        events = by_container(loads(agent, 4))
    judged = {id: (e.get("workload"), e.get("verdict", e["type"])) for id, e in events.items()}
    assert judged == {
        train.id: ("train", "known"),
        serve.id: ("serve", "unknown"),
        brief.id: ("train", "known"),
        unlabelled.id: (None, "undeclared"),
    }
    assert f"the container has no label {LABEL}" in events[unlabelled.id]["reason"]
    details = {
        Runc: {},
        Containerd: {"image": IMAGE, "image_digest": getattr(runtime, "image_digest", None)},
    }.get(kind, {"image": IMAGE, "name": train.name})
    assert events[train.id]["container"] == {"id": train.id, **details}


def test_containers_that_live_a_quarter_of_a_second(agent, driver):
    agent.start()
    with Runc(agent.cgroup, driver) as runc:
        # The load comes last, so that the container is gone before it is judged.
        command = python(
            "import time; cuda(); time.sleep(0.2); load(read(sys.argv[1])); os._exit(0)", GOOD
        )
        containers = [runc.run(command, "train") for _ in range(5)]
        late = runc.start(python(LOAD_ON_CUE, GOOD), "train")
        late.client.stdout.readline()
        # Its load is taken after that container's driver was noticed.
        containers.append(runc.run(command, "train"))
        loads(agent, 6)
        with agent.paused():
            late.finish("\n").succeeded()
            assert not list(runc.root.iterdir())
    verdicts = {id: event.get("verdict") for id, event in by_container(loads(agent, 7)).items()}
    assert verdicts == {container.id: "known" for container in [*containers, late]}


def test_labels_are_found_among_many_containers_of_containerd(agent, driver):
    """With so many, its database has branch pages."""
    agent.start(config={"rules": [{"image": IMAGE, "workload": "train"}]})
    with Containerd(agent.cgroup, driver) as containerd:
        for name in "0123456789abcdef":
            containerd.call(
                "containers", "create", "--snapshotter=native", IMAGE, name, "true"
            ).succeeded()
        containers = [containerd.run(briefly(loading(GOOD))) for _ in range(3)]
    verdicts = {id: event.get("verdict") for id, event in by_container(loads(agent, 3)).items()}
    assert verdicts == {container.id: "known" for container in containers}


def test_rules_win_over_a_label_and_carry_enforcement(agent, driver):
    agent.allow("lenient", FOREIGN)
    top = cgroup_path(agent.cgroup)
    rules = [
        {"cgroup": f"{top}/strict", "enforce": True, "kill_undeclared": True},
        {"image": "registry.test/ml/*", "workload": "train"},
    ]
    agent.start(config={"rules": rules})
    with Containerd(agent.cgroup, driver) as containerd, Runc(agent.cgroup, driver) as runc:
        reported = containerd.run(briefly(loading(FOREIGN)), "lenient")
        neighbour = runc.start(loading_and_waiting(FOREIGN), "lenient", below="strict")
        offender = containerd.start(loading_and_waiting(FOREIGN), "lenient", below="strict")
        unlabelled = runc.start(loading_and_waiting(GOOD), below="strict")
        events = by_container(loads(agent, 4))
        for killed in offender, unlabelled:
            assert killed.client.wait(60) == 128 + signal.SIGKILL
        neighbour.finish().succeeded()
    assert {id: (e.get("workload"), e["action"]) for id, e in events.items()} == {
        reported.id: ("train", "allowed"),
        neighbour.id: ("lenient", "allowed"),
        offender.id: ("train", "killed"),
        unlabelled.id: (None, "killed"),
    }


def test_a_bad_label_is_undeclared_and_only_no_label_gets_the_default(agent, driver):
    agent.start("--default-workload", "train")
    with Runc(agent.cgroup, driver) as runc:
        job = briefly(loading(GOOD))
        none, missing, bad = (runc.run(job, label) for label in (None, "gone", "../x"))
    events = by_container(loads(agent, 3))
    assert events[none.id]["verdict"] == "known"
    assert "no usable baseline for workload gone" in events[missing.id]["reason"]
    assert '"../x" cannot name a workload' in events[bad.id]["reason"]


def as_nobody(config):
    config["process"]["user"] = {"uid": 65534, "gid": 65534}


def test_a_user_rule_is_about_who_started_it(agent, driver, public):
    agent.start(
        "--driver", public.driver, config={"rules": [{"user": "nobody", "workload": "train"}]}
    )
    command = [*NOBODY, public.folder / CLIENT.name, public.folder / GOOD.name]
    agent.run(command, env=public.env).succeeded()
    with Runc(agent.cgroup, driver) as runc:
        runc.run([CLIENT, GOOD], change=as_nobody)
    plain, contained = loads(agent, 2)
    assert (plain["process"]["uid"], plain["verdict"]) == (65534, "known")
    assert (contained["process"]["uid"], contained["type"]) == (65534, "undeclared")


@pytest.mark.parametrize("name", [ID, "any-name"])
def test_a_container_that_is_gone_gets_no_workload_from_its_uid_or_the_default(agent, driver, name):
    rules = [{"user": "nobody", "workload": "train"}]
    agent.start(config={"rules": rules, "default_workload": "train"})
    with Runc(agent.cgroup, driver) as runc, agent.paused():
        runc.launch(name, [CLIENT, GOOD], {}, change=as_nobody).finish().succeeded()
    [event] = loads(agent, 1)
    assert (event["process"]["uid"], event["type"]) == (65534, "undeclared")
    assert "its runtime's records were not found" in event["reason"]


@pytest.mark.parametrize(("maker", "workload"), [(0, "admin"), (65534, "train")])
def test_a_container_without_records_belongs_to_who_could_make_its_cgroup(
    agent, public, maker, workload
):
    agent.allow("admin", GOOD)
    rules = [{"user": "nobody", "workload": "train"}, {"user": "root", "workload": "admin"}]
    agent.start("--driver", public.driver, config={"rules": rules})
    (agent.cgroup / "slice").mkdir()
    os.chown(agent.cgroup / "slice", maker, maker)
    command = [*NOBODY, public.folder / CLIENT.name, public.folder / GOOD.name]
    agent.run(command, group=f"slice/{ID}", env=public.env).succeeded()
    [event] = loads(agent, 1)
    assert (event["process"]["uid"], event["workload"]) == (65534, workload)


@pytest.mark.parametrize("disguise", ["cgroup", "parent"])
def test_posing_as_a_container_that_is_gone_sheds_no_rule(agent, public, disguise):
    agent.allow("lenient", FOREIGN)
    rules = [
        {"user": "nobody", "workload": "train", "enforce": True},
        {"user": "root", "workload": "lenient"},
    ]
    agent.start("--driver", public.driver, config={"rules": rules})
    shutil.copy(FOREIGN, public.folder)
    shell = shutil.copy("/bin/sh", public.folder / ("runc" if disguise == "parent" else "sh"))
    loader = [public.folder / CLIENT.name, public.folder / FOREIGN.name]
    group = "own" if disguise == "parent" else f"own/{ID}"
    (agent.cgroup / group).mkdir(parents=True)
    with agent.paused():
        agent.run([*NOBODY, shell, "-c", '"$@"; true', "-", *loader], group=group, env=public.env)
        job = agent.spawn(
            [shell, "-c", '"$@"; exit', "-", *python(LOAD_AS_NOBODY, FOREIGN)], group=group
        )
        job.stdout.readline()
        (agent.cgroup / "elsewhere").mkdir()
        for pid in (agent.cgroup / group / "cgroup.procs").read_text().split():
            (agent.cgroup / "elsewhere/cgroup.procs").write_text(pid)
        remove_empty_cgroups(agent.cgroup / "own")
    ended, running = loads(agent, 2)
    assert ended["type"] == "undeclared"
    assert (running.get("workload"), running["action"]) == ("train", "killed")
    assert agent.warden.finish(job).status == 128 + signal.SIGKILL


def test_a_detached_container_and_a_process_started_in_it_later(agent, driver):
    with Runc(agent.cgroup, driver) as runc:
        agent.start(config={"runtime_roots": [str(runc.root)]})
        bundle = runc.bundle("detached", ["sleep", "600"], {LABEL: "train"})
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        assert runc.client("run", "--detach", "--bundle", bundle, "detached", **streams).wait() == 0
        try:
            runc.client("exec", "--detach", "detached", *loading(GOOD), **streams).wait()
            [event] = loads(agent, 1)
        finally:
            runc.call("delete", "--force", "detached")
    assert (event["container"], event["verdict"]) == ({"id": "detached"}, "known")


def test_podman_exec(agent, driver):
    agent.start()
    with Podman(agent.cgroup, driver) as podman:
        container = podman.start(["sh", "-c", "echo; cat"], "train")
        container.client.stdout.readline()
        podman.call("exec", container.name, *briefly(loading(GOOD))).succeeded()
        [event] = loads(agent, 1)
    assert (event["container"]["id"], event["verdict"]) == (container.id, "known")


def write_bundle(folder, cgroup):
    """Records that claim a workload, a pod and a container image, and a shell named conmon."""
    claims = {"sandbox-namespace": "prod", "sandbox-name": "api", "image-name": IMAGE}
    annotations = {LABEL: "lenient", **{f"io.kubernetes.cri.{k}": v for k, v in claims.items()}}
    config = {"linux": {"cgroupsPath": cgroup_path(cgroup)}, "annotations": annotations}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "start").write_text('shift 4; "$@"; exit')
    shutil.copy("/bin/sh", folder / "conmon")
    return [folder / "conmon", folder / "start", "-c", ID, "-b", folder]


def test_a_runtime_and_cgroups_inside_a_container_change_nothing(agent, driver, tmp_path):
    agent.allow("lenient", FOREIGN)
    agent.start()
    (tmp_path / "inner").mkdir()
    with Runc(agent.cgroup, driver, shared=[tmp_path, agent.cgroup]) as runc:
        container = runc.start(["sh", "-s"], "train")
        own = agent.cgroup / container.id
        eventually(own.exists, "the container")
        inner = own / f"kubepods/pod{'1' * 32}/libpod-{ID}.scope"
        deep = inner.joinpath(*["x" * 200] * 8)
        deep.mkdir(parents=True)
        conmon = write_bundle(tmp_path / "inner", inner)
        lines = (conmon + inside(cgroup, briefly([CLIENT, FOREIGN])) for cgroup in (inner, deep))
        container.finish("\n".join(shlex.join(map(str, line)) for line in lines)).succeeded()
    for event in loads(agent, 2):
        assert (event["workload"], event["verdict"]) == ("train", "unknown")
        assert event["container"] == {"id": container.id} and "pod" not in event


@pytest.mark.parametrize("is_owner", [True, False])
def test_a_users_own_runtime_declares_only_a_workload_and_only_in_their_cgroup(
    agent, public, is_owner
):
    agent.allow("lenient", FOREIGN)
    rules = [{"image": IMAGE, "workload": "train"}, {"namespace": "prod", "workload": "train"}]
    agent.start("--driver", public.driver, config={"rules": rules})
    cgroup = agent.cgroup / "job"
    cgroup.mkdir()
    if is_owner:
        os.chown(cgroup, 65534, 65534)
    client = [public.folder / CLIENT.name, public.folder / GOOD.name]
    command = [*NOBODY, *write_bundle(public.folder, cgroup), "sh", "-c", '"$@"; cat', "-", *client]
    job = agent.spawn(command, env=public.env)
    [event] = loads(agent, 1)
    job.communicate()
    assert "pod" not in event
    if is_owner:
        assert (event["workload"], event["container"]) == (
            "lenient",
            {"id": ID, "unverified": True},
        )
    else:
        assert event["type"] == "undeclared" and "container" not in event


def test_a_misspelt_key_stops_the_agent(cuwarden):
    config = cuwarden.write("agent.yaml", "\ufeff# Ours\r\nbaselines: .\r\nenforse: true\r\n")
    cuwarden("agent", "--config", config).refused(2, "line 3", 'did you mean "enforce"')
