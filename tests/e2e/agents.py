"""Runs the real agent, confined to a cgroup of its own, and workloads inside that."""

import contextlib
import json
import os
import re
import secrets
import signal
import urllib.request
from pathlib import Path

import pytest
from harness import PROGRAM, TIMEOUT, Outcome, json_lines, loading, need_root
from runtimes import cgroup_mounts, eventually, remove_empty_cgroups

NOTICES = ("agent", "baseline", "driver", "kubernetes")


@contextlib.contextmanager
def own_cgroup():
    need_root()
    mount = next((mount for mount, kind in cgroup_mounts().items() if kind == "cgroup2"), None)
    if not mount:
        pytest.skip("needs cgroup v2")
    folder = mount / f"cuwarden-test-{secrets.token_hex(6)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        (folder / "cgroup.kill").write_text("1")
        eventually(lambda: remove_empty_cgroups(folder) or not folder.exists(), "an empty cgroup")


def inside(cgroup, command):
    cgroup.mkdir(exist_ok=True)
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup, *command]


class Agent:
    def __init__(self, warden, cgroup):
        self.warden = warden
        self.cgroup = cgroup
        self.baselines = warden.folder / "baselines"
        self.baselines.mkdir(exist_ok=True)
        self.state = warden.folder / "agent-state"
        self.events_file = warden.folder / "agent.jsonl"
        self.log = warden.folder / "agent.log"
        self.process = None

    def without_baselines(self):
        self.baselines = None
        return self

    def ask(self, *arguments):
        """Runs a command that reads the agent's state folder."""
        return self.warden(*arguments, "--state", self.state)

    def alerts(self, *flags):
        return self.warden.alerts("--state", self.state, *flags)

    def inventory(self, *flags):
        return json_lines(self.ask("inventory", "--json", *flags).succeeded().out)

    def allow(self, workload, *files, flags=(), name=None):
        baseline = self.baselines / f"{name or workload}.baseline"
        self.warden("scan", *files, "--workload", workload, "-o", baseline, *flags).succeeded()
        return baseline

    def line(
        self, *flags, config=None, trust=None, names_driver=True, events=None, command="agent"
    ):
        options = ["--cgroup", self.cgroup, "--state", self.state]
        if self.baselines:
            options += ["--baselines", self.baselines]
            options += ["--trust", trust] if trust else ["--allow-unsigned"]
        options += ["--events", events or self.events_file]
        if "--listen" not in flags:
            options += ["--listen", "127.0.0.1:0"]
        if names_driver:
            options += ["--driver", self.warden.driver]
        # The usual size takes a while to set aside.
        text = json.dumps({"ring_buffer": "32MiB", **(config or {})})
        options += ["--config", self.warden.write("agent.yaml", text)]
        return [PROGRAM, command, *options, *flags]

    def start(self, *flags, prefix=(), stdout=None, **options):
        with open(self.log, "w") as log:
            command = [*prefix, *self.line(*flags, **options)]
            self.process = self.warden.start(command, stdout=stdout, stderr=log)
        eventually(lambda: "cuwarden: ready\n" in self.said or not self.is_alive, "the agent")
        assert self.is_alive, self.said
        return self

    def stop(self):
        """Gives all that it reported, but for notices."""
        self.process.send_signal(signal.SIGTERM)
        status = self.process.wait(TIMEOUT)
        assert status == 0, self.said
        return Outcome(status, "", self.said, self.events())

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def workers_paused(self):
        workers = self.workers()
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)
        try:
            yield workers
        finally:
            for pid in set(workers) & set(self.workers()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)

    @property
    def is_alive(self):
        return self.process.poll() is None

    @property
    def said(self):
        return self.log.read_text(errors="replace")

    def all_events(self):
        text = self.events_file.read_text() if self.events_file.exists() else ""
        return json_lines(text[: text.rfind("\n") + 1])

    def events(self, *types):
        events = self.all_events()
        return [e for e in events if (e["type"] in types if types else e["type"] not in NOTICES)]

    def wait_for(self, count, *types):
        eventually(lambda: len(self.events(*types)) >= count, f"{count} events {types}")
        return self.events(*types)

    def notices(self, kind, status):
        return [event for event in self.events(kind) if event["status"] == status]

    def wait_for_notice(self, kind, status, count=1):
        eventually(lambda: len(self.notices(kind, status)) >= count, f"{kind} {status}")
        return self.notices(kind, status)[count - 1]

    def spawn(self, command, group="job", **options):
        return self.warden.start(inside(self.cgroup / group, command), **options)

    def run(self, command, **options):
        return self.warden.finish(self.spawn(command, **options))

    def verdict_on(self, file):
        """Loads it, and gives the verdict, or the type of the event if it has none."""
        before = len(self.events())
        self.run(loading(file)).succeeded()
        event = self.wait_for(before + 1)[before]
        return event.get("verdict", event["type"])

    def get(self, path):
        address = re.search(r"metrics and health are at (\S+)", self.said)[1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{address}{path}", timeout=TIMEOUT) as response:
            return response.read().decode()

    def metrics(self):
        lines = (line for line in self.get("/metrics").splitlines() if not line.startswith("#"))
        return {name: int(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def workers(self):
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for children in lists for pid in children.read_text().split()]

    def descriptors(self):
        links = []
        for entry in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                links.append(os.readlink(entry))
        return links


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}


def is_running(pid):
    with contextlib.suppress(OSError):
        return not status_of(pid)["State"].startswith("Z")
    return False


def own_memory(pid):
    """In bytes, without the ring buffer and the program's file."""
    return int(status_of(pid)["RssAnon"].split()[0]) * 1024


def peak_memory(pid):
    return int(status_of(pid)["VmHWM"].split()[0]) * 1024
