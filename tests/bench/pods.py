"""What watching pods costs a node, and what a fleet's watches cost a real API server."""

import contextlib
import resource
import socket
import ssl
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measure import DRIVER, ROOT, Row

sys.path.append(str(ROOT / "tests/e2e"))
from agents import Agent, own_cgroup, own_memory  # noqa: E402
from cluster import CHART, NODE, ApiServer, path_of  # noqa: E402
from harness import GOOD, Warden  # noqa: E402
from servers import Etcd  # noqa: E402

PODS = 110
NODES = 5000
UPDATES = 500
IDLE_SECONDS = 60
# Brings a pod to the size of one that a kubelet has run.
PADDING = {f"example.com/note-{number}": "x" * 150 for number in range(40)}


def cpu_seconds(pid: int) -> float:
    # The kernel's id for the clock of another process.
    return time.clock_gettime(~pid << 3 | 2)


def idle_share(*pids: int) -> list[float]:
    before = [cpu_seconds(pid) for pid in pids]
    time.sleep(IDLE_SECONDS)
    return [(cpu_seconds(pid) - old) / IDLE_SECONDS for pid, old in zip(pids, before, strict=True)]


def ask(api: Any, context: ssl.SSLContext, token: str, query: str) -> ssl.SSLSocket:
    """On a connection of its own, as the agent does."""
    host, port = api.address.split(":")
    link = context.wrap_socket(socket.create_connection((host, int(port))), server_hostname=host)
    headers = f"Host: {api.address}\r\nAuthorization: Bearer {token}\r\nConnection: close"
    link.sendall(f"GET /api/v1/pods?{query} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    assert link.recv(12) == b"HTTP/1.1 200"
    return link


def on_a_node(api: Any, pods: list[Any], token: str, folder: Path) -> Iterator[Row]:
    settings = {"server": api.url, "node_name": NODE, "ca_file": str(api.ca_file)}
    settings["token_file"] = str(api.write("token", token))
    with own_cgroup() as cgroup, contextlib.ExitStack() as stack:
        pids = []
        for name, config in ("plain", {}), ("watching", {"kubernetes": settings}):
            (folder / name).mkdir()
            agent = Agent(Warden(folder / name, DRIVER), cgroup)
            stack.callback(agent.close)
            agent.allow("train", GOOD)
            pids.append(agent.start(config=config).process.pid)
        agent.wait_for_notice("kubernetes", "connected")
        plain, watching = idle_share(*pids)
        yield Row(
            f"an idle agent that watches {PODS} pods",
            f"{watching:.3%} of a core, against {plain:.3%}",
        )
        plain, watching = (own_memory(pid) / 1e6 for pid in pids)
        yield Row("its own memory", f"{watching:.1f} MB, against {plain:.1f} MB")
        before = [cpu_seconds(pid) for pid in pids]
        for number in range(UPDATES):
            api.patch(path_of(pods[number % PODS]), {"metadata": {"labels": {"n": str(number)}}})
        plain, watching = (cpu_seconds(pid) - old for pid, old in zip(pids, before, strict=True))
        yield Row(
            "a change to a pod, in the agent", f"{(watching - plain) / UPDATES * 1e3:.2f} ms of CPU"
        )


def on_the_server(api: Any, token: str) -> Iterator[Row]:
    pid = api.process.pid
    context = ssl.create_default_context(cafile=api.ca_file)
    selector = "fieldSelector=spec.nodeName%3D"
    costs = []
    for _ in range(50):
        before = cpu_seconds(pid)
        with ask(api, context, token, f"resourceVersion=0&{selector}{NODE}") as link:
            size = len(link.makefile("rb").read())
        costs.append(cpu_seconds(pid) - before)
    yield Row(
        f"a list of {PODS} pods, in the API server",
        f"{statistics.mean(costs) * 1e3:.1f} ms of CPU, {size / 1e6:.2f} MB",
    )
    version = api.call(f"/api/v1/pods?{selector}none")["metadata"]["resourceVersion"]
    query = f"watch=1&allowWatchBookmarks=true&timeoutSeconds=600&resourceVersion={version}"
    [without] = idle_share(pid)
    memory, before = own_memory(pid), cpu_seconds(pid)
    with contextlib.ExitStack() as stack:
        for node in range(NODES):
            stack.enter_context(ask(api, context, token, f"{query}&{selector}node-{node}"))
        yield Row("starting a watch", f"{(cpu_seconds(pid) - before) / NODES * 1e3:.1f} ms of CPU")
        [share] = idle_share(pid)
        yield Row(f"{NODES} open watches", f"{share:.1%} of a core, against {without:.1%}")
        yield Row("the memory that they add", f"{(own_memory(pid) - memory) / 1e6:.0f} MB")


def measure(folder: Path) -> Iterator[Row]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Etcd(folder) as etcd, ApiServer(folder, etcd) as api:
        api.add_namespace("bench")
        values = "image.repository=a,allowUnsigned=true,baselines.volume.hostPath.path=/b"
        api.tool("helm", "install", "cuwarden", CHART, "-n", "bench", "--set", values)
        token = api.token_of("bench", "cuwarden", "token")
        pods = [api.add_pod("bench", f"p{n}", "train", annotations=PADDING) for n in range(PODS)]
        yield from on_a_node(api, pods, token, folder)
        yield from on_the_server(api, token)
