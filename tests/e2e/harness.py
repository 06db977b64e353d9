"""Runs the real program, and reads what it wrote."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = Path(os.environ.get("CUWARDEN_BUILD", ROOT / "build")).resolve()
INPUTS = Path(os.environ.get("CUWARDEN_INPUTS", Path.home() / ".cache/cuwarden"))
PROGRAM = Path(os.environ.get("CUWARDEN_BINARY") or BUILD / "cuwarden").resolve()
FIXTURES = ROOT / "tests/fixtures"
GOOD = FIXTURES / "sm_90.fatbin"
FOREIGN = ROOT / "demo/modules/miner-style.fatbin"
SIMULATION = BUILD / "tests/simulated-gpu"
STANDIN = BUILD / "demo/standin/libcuda.so.1"
# Driver 575 crashes on what CUDA 13 has compiled, once it has a card.
FOR_ANY_DRIVER = ROOT / "tests/gpu/workloads/foreign.ptx"
CLIENT = BUILD / "tests/client-lazy"

LOAD_CALLS = [
    "cuModuleLoad",
    "cuModuleLoadData",
    "cuModuleLoadDataEx",
    "cuModuleLoadFatBinary",
    "cuLibraryLoadData",
    "cuLibraryLoadFromFile",
]
INNER_CALLS = [*(f"{name}[inner]" for name in LOAD_CALLS), "cuGetExportTable[b44508b6:2]"]
NOT_INITIALIZED = 3
NOT_PERMITTED = 800
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
# As root, cuInit makes /dev/nvidiactl, whether or not there is a GPU.
NO_DEVICE_NODES = ["setpriv", "--bounding-set=-mknod", "--inh-caps=-mknod"] * (os.geteuid() == 0)
# Only a hang takes this long.
TIMEOUT = 300
# No test may touch the state folder of whoever runs it.
STATES = tempfile.TemporaryDirectory(prefix="states-")
os.environ["CUWARDEN_STATE"] = STATES.name + "/default"


def need(path, what):
    if not path or not Path(path).exists():
        pytest.skip(f"needs {what}; run scripts/install-test-inputs --all")
    return Path(path)


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def digest_of(content):
    content = content.read_bytes() if isinstance(content, Path) else content
    return "sha256:" + hashlib.sha256(content).hexdigest()


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def python(code, *arguments):
    """A workload that has all of client.py at hand."""
    return [sys.executable, "-c", "from client import *\n" + textwrap.dedent(code), *arguments]


def loading(*files):
    """A workload that loads each file once, from memory, and prints the answers."""
    return python("for name in sys.argv[1:]: print(load(read(name)))", *files)


def holding(*files):
    """Loads each file from a mapping, says so with a line, and runs until its input ends."""
    code = "for name in sys.argv[1:]: load(map_file(name))\nprint(flush=True)\nsys.stdin.read()"
    return python(code, *files)


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    events: list

    @property
    def loads(self):
        return [event for event in self.events if event["type"] in ("load", "file")]

    @property
    def gaps(self):
        return [event for event in self.events if event["type"] not in ("load", "file")]

    @property
    def verdicts(self):
        return [event["verdict"] for event in self.loads]

    @property
    def answers(self):
        return [int(word) for word in self.out.split()]

    @property
    def summary(self):
        return self.err.splitlines()[-1]

    def succeeded(self):
        assert self.status == 0, self.err
        return self

    def refused(self, status, *words):
        """Checks for one clear line, and nothing else."""
        assert (self.status, self.out) == (status, ""), self.err
        assert self.err.startswith("cuwarden: ") and self.err.count("\n") == 1, self.err
        for word in words:
            assert word in self.err


class Warden:
    def __init__(self, folder, driver=None, card=None):
        self.folder = folder
        self.driver = driver
        self.baseline = folder / "train.baseline"
        self.events = folder / "events.jsonl"
        # Not in the folder, which some tests scan or expect to stay empty.
        self.state = Path(tempfile.mkdtemp(dir=STATES.name)) / "state"
        self.env = {
            **os.environ,
            "CUWARDEN_STATE": str(self.state),
            "PYTHONPATH": str(HERE),
        }
        if driver:
            self.env["LD_LIBRARY_PATH"] = str(driver.parent)
        self.prefix = []
        if card:
            self.insert_card(card)

    def insert_card(self, card):
        """As tests/simulated-gpu/run does, but with no process between the test and cuwarden."""
        private = tempfile.mkdtemp(dir=STATES.name)
        self.env |= {
            "SIMULATED_GPU_CARD": card,
            "SIMULATED_GPU_DRIVER_VERSION": self.driver.resolve().name.removeprefix("libcuda.so."),
            "SIMULATED_GPU_SHM": private,
            "CUDA_CACHE_PATH": f"{private}/jit-cache",
            "LD_LIBRARY_PATH": f"{self.driver.parent}:{SIMULATION}",
            "LD_PRELOAD": str(SIMULATION / "libsimulated-gpu.so"),
        }
        self.prefix = NO_DEVICE_NODES
        return self

    def start(self, command, **options):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        defaults = {"cwd": self.folder, "env": self.env, "encoding": "utf-8", **streams}
        return subprocess.Popen(
            [str(word) for word in [*self.prefix, *command]], **{**defaults, **options}
        )

    def finish(self, process, stdin=None):
        try:
            out, err = process.communicate(stdin, timeout=TIMEOUT)
        finally:
            process.kill()
        events = json_lines(self.events.read_text()) if self.events.exists() else []
        self.events.unlink(missing_ok=True)
        return Outcome(process.returncode, out, err, events)

    def plain(self, command, stdin=None, **options):
        return self.finish(self.start(command, **options), stdin)

    def __call__(self, *arguments, **options):
        return self.plain([PROGRAM, *arguments], **options)

    def learn(self, command, *flags):
        return self("learn", "--workload", "train", "-o", self.baseline, *flags, "--", *command)

    def trust(self, *files):
        self.learn(loading(*files)).succeeded()
        return self

    def run_line(self, command, *flags):
        options = ["--baseline", self.baseline, "--events", self.events, *flags]
        return [PROGRAM, "run", *options, "--", *command]

    def run(self, command, *flags, **options):
        return self.plain(self.run_line(command, *flags), **options)

    def inspect(self, file, *flags):
        return json_lines(self("inspect", "--json", *flags, file).succeeded().out)

    def records(self, baseline=None):
        shown = self("baseline", "show", "--json", baseline or self.baseline)
        return json_lines(shown.succeeded().out)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_tree(self, folder, files):
        for name, content in files.items():
            self.write(f"{folder}/{name}", content)
        return self.folder / folder

    def scan(self, *arguments, **options):
        return self("scan", *arguments, "--workload", "train", "-o", self.baseline, **options)

    def verify(self, *arguments):
        result = self("verify", *arguments, "--baseline", self.baseline, "--json")
        result.events = json_lines(result.out)
        return result

    def alerts(self, *flags):
        result = self("alerts", "--json", *flags)
        assert result.status in (0, 1), result.err
        return json_lines(result.out)

    def explain(self, *arguments):
        """The summary, and then each explanation."""
        return json_lines(self("explain", "--json", *arguments).succeeded().out)

    def sources(self):
        """Where the baseline's modules came from, by digest."""
        modules = [record for record in self.records() if record["type"] == "module"]
        return {module["digest"]: module["sources"] for module in modules}
