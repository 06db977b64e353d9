"""A whole Debian machine in QEMU. Commands reach it through QEMU's guest agent, not a network."""

import base64
import json
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import INPUTS, TIMEOUT, Outcome, need, need_root
from runtimes import eventually

MACHINE = INPUTS / "machine"
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/opt/apptainer/bin"


class Guest:
    """The files in `folder` appear under /mnt. Nothing that it writes outlasts it.

    `forward` lets it reach one port of this machine's loopback, as 10.0.0.1:443.
    """

    def __init__(self, folder, forward=None):
        self.folder, self.forward = folder, forward
        self.scratch = tempfile.TemporaryDirectory(prefix="guest-")
        self.console = Path(self.scratch.name, "console")

    def __enter__(self):
        need_root()
        disk = need(MACHINE / "disk", "the test machine")
        scratch = self.scratch.name
        pack = ["mke2fs", "-q", "-t", "ext4", "-d", self.folder, f"{scratch}/files", "1G"]
        subprocess.run(pack, check=True, capture_output=True)
        command = [need(shutil.which("qemu-system-x86_64"), "QEMU"), "-smp", "2"]
        # With two threads, QEMU before 8.1 can run stale code where Linux patches itself: a panic.
        command += ["-accel", "tcg,thread=single"]
        command += ["-cpu", "Nehalem", "-m", "5G", "-nodefaults", "-no-reboot", "-display", "none"]
        command += ["-kernel", MACHINE / "vmlinuz", "-initrd", MACHINE / "initrd"]
        command += ["-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off"]
        command += ["-drive", f"file={disk},format=raw,if=virtio,snapshot=on"]
        command += ["-drive", f"file={scratch}/files,format=raw,if=virtio,readonly=on"]
        command += ["-serial", f"file:{self.console}", "-device", "virtio-rng"]
        command += ["-chardev", f"socket,id=agent,path={scratch}/agent,server=on,wait=off"]
        command += ["-device", "virtio-serial"]
        command += ["-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"]
        if self.forward:
            relay = f"guestfwd=tcp:10.0.0.1:443-cmd:socat - TCP:{self.forward}"
            command += ["-nic", f"user,model=virtio,restrict=on,net=10.0.0.0/24,{relay}"]
        self.qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        try:
            self.connect(f"{scratch}/agent")
            self.run("mount -o ro /dev/vdb /mnt; systemctl is-system-running --wait || true")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.qemu.kill()
        self.qemu.wait()
        self.scratch.cleanup()

    def connect(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        eventually(lambda: self.socket.connect_ex(path) == 0, "QEMU")
        self.socket.settimeout(TIMEOUT)
        self.stream = self.socket.makefile("rw")
        self.ask("guest-ping")

    def ask(self, command, arguments=None):
        request = {"execute": command, "arguments": arguments or {}}
        try:
            print(json.dumps(request), file=self.stream, flush=True)
            answer = self.stream.readline()
        except OSError as error:
            answer = f"{error}; QEMU's status is {self.qemu.poll()}\n"
        assert answer.startswith('{"return"'), answer + self.console.read_text()[-8000:]
        return json.loads(answer)["return"]

    def attempt(self, script, stdin=""):
        """Runs a script for bash as root, up to the first command that fails."""
        started = self.ask(
            "guest-exec",
            {
                "path": "/bin/bash",
                "arg": ["-eo", "pipefail", "-c", script],
                "env": [f"PATH={PATH}", "HOME=/root", "LANG=C.UTF-8"],
                "input-data": base64.b64encode(stdin.encode() or b"\n").decode(),
                "capture-output": True,
            },
        )

        def result():
            status = self.ask("guest-exec-status", started)
            return status["exited"] and status

        status = eventually(result, script, TIMEOUT, pause=0.1)
        out, err = (base64.b64decode(status.get(f"{n}-data", "")).decode() for n in ("out", "err"))
        return Outcome(status.get("exitcode", -status.get("signal", 0)), out, err, [])

    def run(self, script, stdin=""):
        outcome = self.attempt(script, stdin)
        assert outcome.status == 0, f"{script}\n{outcome.out}{outcome.err}"
        return outcome.out

    def write(self, path, content):
        """JSON is YAML too."""
        text = content if isinstance(content, str) else json.dumps(content)
        self.run(f"mkdir -p {Path(path).parent}; cat >{path}", text)


def as_user(name, script):
    """In a login session, with the user's own systemd."""
    return f"runuser -l {name} -c {shlex.quote(f'PATH={PATH}; {script}')}"
