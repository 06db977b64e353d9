"""Starts real containers below a given cgroup, with private roots and sockets.

    with Podman(cgroup, driver, shared=[tmp_path]) as podman:
        container = podman.start(loading(GOOD), workload="train")
        container.finish().succeeded()

A container sees the machine's /usr, the checkout and the test inputs at their own paths, so any
command from harness.py runs in it. It can write only to the `shared` folders.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from containers import Link, oci_layout, tar
from harness import BUILD, HERE, INPUTS, ROOT, TIMEOUT, Outcome, need, need_root

LABEL = "cuwarden.io/workload"
IMAGE = "registry.test/ml/trainer:1"
ENGINES = INPUTS / "engines/usr"
PATH = f"{ENGINES}/bin:{ENGINES}/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
LINKS = {name: f"usr/{name}" for name in ("bin", "lib", "lib64", "sbin")}
SKELETON = {"tmp": None, **{name: Link(target) for name, target in LINKS.items()}}
STREAMS = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


def eventually(condition, what, seconds=60, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return result


def cgroup_mounts():
    lines = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return {Path(line[1]): line[2] for line in lines if line[2].startswith("cgroup")}


def cgroup_path(folder):
    """The cgroup in this folder, as /proc/PID/cgroup names it."""
    mount = next(mount for mount in cgroup_mounts() if Path(folder).is_relative_to(mount))
    return "/" + str(Path(folder).relative_to(mount))


def remove_empty_cgroups(top):
    for folder, _, _ in os.walk(top, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def is_mounted_by_a_process(folder):
    name = f"/{folder.parent.name}/{folder.name} "
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if name.encode() in Path("/proc", pid, "mountinfo").read_bytes():
                return True
    return False


def briefly(command):
    """A container that ends sooner may take its records with it on a busy machine."""
    return ["sh", "-c", '"$@" && sleep 0.25', "-", *command]


def each(flag, values):
    return [word for value in values for word in (flag, value)]


def pairs(mapping):
    return [f"{key}={value}" for key, value in mapping.items()]


@dataclass
class Container:
    client: subprocess.Popen  # Has the container's streams and its status.
    name: str
    id: str

    def finish(self, stdin=None, timeout=TIMEOUT):
        out, err = self.client.communicate(stdin, timeout=timeout)
        return Outcome(self.client.returncode, out, err, [])


class Runtime:
    def __init__(self, cgroup, driver=None, shared=()):
        need_root()
        self.cgroup = cgroup_path(cgroup)
        self.env = {"PATH": "/usr/bin", "PYTHONPATH": HERE, "PYTHONDONTWRITEBYTECODE": 1}
        if driver:
            self.env["LD_LIBRARY_PATH"] = driver.parent
        visible = {Path(path) for path in ("/usr", sys.base_prefix, INPUTS, ROOT, BUILD)}
        self.mounts = {**dict.fromkeys(sorted(visible), "ro"), **dict.fromkeys(shared, "rw")}
        self.containers = []
        self.daemons = []
        self.folder = None

    def __enter__(self):
        # Short, since it holds sockets.
        self.folder = Path(tempfile.mkdtemp(prefix="cw"))
        for name in ("run", "lib"):
            (self.folder / name).mkdir()
        try:
            self.set_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for container in self.containers:
            if container.client.poll() is None:
                self.remove(container)
                container.finish()
        for daemon in reversed(self.daemons):
            daemon.terminate()
            daemon.wait(TIMEOUT)
        # Podman's clean-up and containerd's shims outlive their clients, and still write here.
        eventually(
            lambda: not is_mounted_by_a_process(self.folder / "lib"), "the runtime's helpers"
        )
        shutil.rmtree(self.folder)
        # Where cgroups are hybrid, runtimes copy the path into each hierarchy of version 1.
        for mount, kind in cgroup_mounts().items():
            if kind == "cgroup":
                remove_empty_cgroups(mount / self.cgroup[1:])

    def set_up(self):
        pass

    def spawn(self, *command, **streams):
        """Engines have some fixed paths, so they get a /run and a /var/lib of their own."""
        script = 'mount --bind "$0/run" /run && mount --bind "$0/lib" /var/lib && exec "$@"'
        return self.spawn_plainly(
            "unshare", "-m", "sh", "-c", script, self.folder, *command, **streams
        )

    def spawn_plainly(self, *command, **streams):
        env = {"PATH": PATH, "HOME": self.folder, "CONTAINERS_CONF": self.folder / "podman.conf"}
        options = {"cwd": self.folder, "env": env, "encoding": "utf-8", **STREAMS, **streams}
        return subprocess.Popen([str(word) for word in command], **options)

    def call(self, *arguments, timeout=TIMEOUT):
        """Runs the runtime's own client."""
        return Container(self.client(*arguments), "", "").finish(timeout=timeout)

    def serve(self, *command, ready):
        with open(self.folder / "daemons.log", "a") as log:
            self.daemons.append(self.spawn(*command, stdin=None, stdout=log, stderr=log))
        eventually(lambda: ready() or self.daemons[-1].poll() is not None, command[0])
        assert self.daemons[-1].poll() is None, (self.folder / "daemons.log").read_text()

    def start(self, command, workload=None, **options):
        """Declares the workload as this runtime's users would."""
        name = secrets.token_hex(32)
        self.containers.append(
            self.launch(name, command, {LABEL: workload} if workload else {}, **options)
        )
        return self.containers[-1]

    def run(self, command, workload=None, **options):
        container = self.start(command, workload, **options)
        container.finish().succeeded()
        return container

    def write_image(self, *layers):
        files = oci_layout([SKELETON, *layers])
        index = json.loads(files["index.json"])
        index["manifests"][0]["annotations"] = {"org.opencontainers.image.ref.name": IMAGE}
        self.image_digest = index["manifests"][0]["digest"]
        (self.folder / "image.tar").write_bytes(
            tar({**files, "index.json": json.dumps(index).encode()})
        )
        return self.folder / "image.tar"


class Runc(Runtime):
    def set_up(self):
        need(shutil.which("runc", path=PATH), "runc")
        self.root = self.folder / "state"

    def client(self, *arguments, **streams):
        return self.spawn_plainly("runc", "--root", self.root, *arguments, **streams)

    def bundle(self, name, command, annotations, below="", change=None):
        bundle = self.folder / name
        (bundle / "rootfs").mkdir(parents=True)
        for link, target in LINKS.items():
            (bundle / "rootfs" / link).symlink_to(target)
        own = {"/proc": "proc", "/dev": "tmpfs", "/tmp": "tmpfs"}
        mounts = [{"destination": at, "type": kind, "source": kind} for at, kind in own.items()]
        for path, mode in self.mounts.items():
            mounts.append({"destination": path, "source": path, "options": ["rbind", mode]})
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {
                "args": command,
                "env": pairs(self.env),
                "cwd": "/",
                "user": {"uid": 0, "gid": 0},
            },
            "mounts": mounts,
            "annotations": annotations,
            "linux": {
                "cgroupsPath": Path(self.cgroup, below, name),
                "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "network")],
            },
        }
        if change:
            change(config)
        (bundle / "config.json").write_text(json.dumps(config, default=str))
        return bundle

    def launch(self, name, command, labels, annotations=None, **options):
        bundle = self.bundle(name, command, {**labels, **(annotations or {})}, **options)
        return Container(self.client("run", "--bundle", bundle, name), name, name)

    def remove(self, container):
        self.call("delete", "--force", container.name)


class Containerd(Runtime):
    def set_up(self):
        self.start_containerd()
        self.call("images", "import", "--snapshotter=native", self.write_image()).succeeded()

    def start_containerd(self):
        self.address = self.folder / "containerd.sock"
        config = self.folder / "containerd.toml"
        unused = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
        config.write_text(f"version = 2\ndisabled_plugins = {json.dumps(unused)}\n")
        program = need(ENGINES / "bin/containerd", "containerd")
        self.serve(
            program, "--config", config, "--address", self.address, ready=self.address.exists
        )

    def client(self, *arguments):
        return self.spawn("ctr", "--address", self.address, *arguments)

    def launch(self, name, command, labels, annotations=None, below=""):
        binds = [
            f"type=bind,src={at},dst={at},options=rbind:{mode}" for at, mode in self.mounts.items()
        ]
        flags = [
            *("--rm", "--snapshotter=native", "--cgroup", Path(self.cgroup, below, name)),
            *each("--mount", binds),
            *each("--env", pairs(self.env)),
            *each("--label", pairs(labels)),
            *each("--annotation", pairs(annotations or {})),
        ]
        return Container(self.client("run", *flags, IMAGE, name, *command), name, name)

    def remove(self, container):
        self.call("tasks", "kill", "--all", "--signal", "KILL", container.name)


class DockerLike(Runtime):
    def launch(self, name, command, labels, annotations=None, flags=()):
        name = f"job-{name[:8]}"
        id_file = self.folder / f"{name}.id"
        flags = [
            *("--interactive", "--network=none", "--pull=never", "--name", name, *flags),
            *("--cidfile", id_file, "--cgroup-parent", self.cgroup),
            *each("--ulimit", ["nofile=1024:1024", "nproc=1024:1024"]),
            *each("--volume", [f"{at}:{at}:{mode}" for at, mode in self.mounts.items()]),
            *each("--env", pairs(self.env)),
            *each("--label", pairs(labels)),
            *each("--annotation", pairs(annotations or {})),
        ]
        client = self.client("run", "--rm", *flags, IMAGE, *command)

        # Podman removes the file along with the container, so this cannot wait until it is needed.
        def written():
            assert client.poll() is None or id_file.exists(), client.stderr.read()
            return id_file.exists() and id_file.read_text()

        return Container(client, name, eventually(written, "an id", pause=0.005))

    def import_image(self):
        (self.folder / "rootfs.tar").write_bytes(tar(SKELETON))
        self.call("import", self.folder / "rootfs.tar", IMAGE).succeeded()

    def remove(self, container):
        self.call("kill", container.name)


class Podman(DockerLike):
    """Debian's, which keeps its records in Bolt."""

    program = "/usr/bin/podman"

    def set_up(self):
        need(self.program, "Podman")
        settings = 'lock_type = "file"\nevents_logger = "none"\ncgroup_manager = "cgroupfs"\n'
        (self.folder / "podman.conf").write_text(f'[engine]\n{settings}runtime = "runc"\n')
        self.import_image()

    def client(self, *arguments):
        return self.spawn(self.program, "--storage-driver=vfs", *arguments)


class LayeredPodman(Podman):
    """On overlayfs, with a container image whose top layer is the folder `layer`.

    Importing the gigabytes of a PyTorch environment would take minutes, so the folder takes the
    place of a small layer in Podman's store.
    """

    def __init__(self, cgroup, driver, layer, shared=()):
        super().__init__(cgroup, driver, shared)
        self.layer = layer

    def client(self, *arguments):
        return self.spawn(self.program, "--storage-driver=overlay", *arguments)

    def import_image(self):
        self.call("load", "--input", self.write_image({"placeholder": b""})).succeeded()
        links = (self.folder / "lib/containers/storage/overlay/l").iterdir()
        (top,) = [link for link in links if (link / "placeholder").exists()]
        top.unlink()
        top.symlink_to(self.layer)


class Podman5(Podman):
    """Keeps its records in SQLite."""

    program = INPUTS / "podman-5/bin/podman"


class Docker(DockerLike):
    start_containerd = Containerd.start_containerd

    def set_up(self):
        self.start_containerd()
        self.socket = self.folder / "docker.sock"
        settings = {
            "hosts": [f"unix://{self.socket}"],
            "containerd": self.address,
            "deprecated-key-path": self.folder / "key.json",
            "storage-driver": "vfs",
            "bridge": "none",
            **dict.fromkeys(["iptables", "ip-forward", "ip-masq"], False),
        }
        config = self.folder / "daemon.json"
        config.write_text(json.dumps(settings, default=str))
        # Its own network namespace keeps it from the machine's bridges.
        command = [
            "unshare",
            "-n",
            need(ENGINES / "sbin/dockerd", "Docker"),
            "--config-file",
            config,
        ]
        self.serve(*command, ready=self.socket.exists)
        self.import_image()

    def client(self, *arguments):
        return self.spawn("docker", "--host", f"unix://{self.socket}", *arguments)
