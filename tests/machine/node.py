"""A GPU node without the GPU: the machine with NVIDIA's driver library and our Debian package."""

import json
import shutil
import subprocess
from pathlib import Path

from containers import Link, oci_layout, tar
from guest import Guest
from harness import BUILD, CLIENT, FOREIGN, GOOD, PROGRAM, ROOT, TIMEOUT, Warden, json_lines
from runtimes import eventually

DRIVER = "/usr/lib/x86_64-linux-gnu/libcuda.so.1"
CONFIG = "/etc/cuwarden/agent.yaml"
NOTICES = ("agent", "baseline", "driver", "kubernetes")
# By each of the six load calls, of which two take a path.
BOTH_MODULES = "/opt/job/client /opt/job/good && /opt/job/client /opt/job/foreign"
BOTH_VERDICTS = ["known"] * 6 + ["unknown"] * 6


def image_archive(name, files, **config):
    """An OCI archive, whose files are all executable."""
    layout = oci_layout([files], 0o755, {"Env": ["PATH=/usr/bin"], **config})
    index = json.loads(layout["index.json"])
    index["manifests"][0]["annotations"] = {"io.containerd.image.name": name}
    return tar({**layout, "index.json": json.dumps(index).encode()})


def libraries_of(file):
    words = subprocess.check_output(["ldd", file], text=True).split()
    return [Path(word) for word in words if word.startswith("/lib")]


def job_files(driver):
    """A root folder for a job. The driver comes from the node, as with NVIDIA's toolkit."""
    sources = {"opt/job/client": CLIENT, "opt/job/waiting": BUILD / "tests/waiting-client"}
    sources |= {"opt/job/good": GOOD, "opt/job/foreign": FOREIGN, "bin/sh": Path("/bin/dash")}
    sources["bin/sleep"] = Path("/bin/sleep")
    sources |= {str(path)[1:]: path for path in libraries_of(driver)}
    return {name: path.read_bytes() for name, path in sources.items()} | {
        "tmp": None,
        "usr/bin": Link("../bin"),
    }


def gather_files(folder, driver):
    subprocess.run([ROOT / "scripts/package", folder], check=True, capture_output=True)
    shutil.copy(driver, folder)
    # The machine has no libpq, as a node may have none.
    (folder / "libpq").mkdir()
    for library in libraries_of(BUILD / "cuwarden-fleet"):
        shutil.copy(library, folder / "libpq")
    (folder / "job.tar").write_bytes(tar(job_files(driver), mode=0o755))
    archive = image_archive("registry.test/ml/trainer:1", job_files(driver))
    (folder / "trainer.tar").write_bytes(archive)
    pause = image_archive("registry.test/pause:1", job_files(driver), Cmd=["sleep", "infinity"])
    (folder / "pause.tar").write_bytes(pause)
    warden = Warden(folder)
    name = "registry.test/cuwarden:" + warden("--version").out.split()[-1]
    (folder / "agent.tar").write_bytes(
        image_archive(name, {"usr/bin/cuwarden": PROGRAM.read_bytes()})
    )
    warden("baseline", "keygen", "release.pem").succeeded()
    warden.scan(GOOD).succeeded()
    warden("baseline", "sign", warden.baseline, "--key", "release.pem").succeeded()


class Node(Guest):
    def install_driver_and_job(self):
        self.run(f"""
            install -m 755 /mnt/libcuda.so.1 {DRIVER}; ldconfig
            mkdir /opt/rootfs; tar -xf /mnt/job.tar -C /opt/rootfs; cp -r /opt/rootfs/opt/job /opt
            useradd -m -u 1000 alice; useradd -m -u 1001 bob""")

    def install_agent(self):
        """As docs/install.md says."""
        self.run("""
            dpkg -i /mnt/cuwarden_*.deb
            cp /mnt/release.pub /etc/cuwarden/trust.pem
            cp /mnt/train.baseline /mnt/train.baseline.sig /etc/cuwarden/baselines/
            systemctl enable --now cuwarden""")
        self.shipped_config = self.run(f"cat {CONFIG}")

    def configure(self, lines=""):
        """Adds to the configuration that the package has, and waits for the agent to take it."""
        text = self.shipped_config + lines
        if self.run(f"cat {CONFIG}") != text:
            self.forget_events()
            self.write(CONFIG, text)
            self.wait_for(lambda e: e.get("status") == "reloaded", "the reload")
        self.forget_events()

    def forget_events(self):
        self.run("truncate -s 0 /var/log/cuwarden/events.jsonl")

    def all_events(self):
        text = self.run("cat /var/log/cuwarden/events.jsonl")
        return json_lines(text[: text.rfind("\n") + 1])

    def wait_for(self, is_wanted, what, count=1):
        def found():
            events = list(filter(is_wanted, self.all_events()))
            return len(events) >= count and events

        return eventually(found, what, TIMEOUT, pause=0.5)

    def events(self, count):
        """Once there are so many. Notices are left out, and so is an earlier test's outage."""

        def is_wanted(event):
            return event["type"] not in NOTICES and "outage" not in event

        return self.wait_for(is_wanted, f"{count} events", count)

    def ask_agent(self, arguments):
        return json_lines(self.attempt(f"cuwarden {arguments} --json").out)


def verdicts(events):
    return [event.get("verdict", event["type"]) for event in events]
