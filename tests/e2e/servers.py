"""Starts real servers on loopback, each with its files in a folder of its own."""

import json
import socket
import ssl
import subprocess
import urllib.parse
import urllib.request

from harness import INPUTS, TIMEOUT, need
from runtimes import eventually


def program(name):
    found = next(INPUTS.glob(f"servers/usr/bin/{name}"), INPUTS / "kubernetes/bin" / name)
    return need(found, name)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def make_certificate(folder, name):
    """It signs itself, and NAME.key lies beside it."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1,IP:10.0.0.1,DNS:localhost"
    command = f"openssl req -x509 {key} {subject} -keyout {name}.key -out {name}.crt"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.crt"


def fetch(url, ca_file=None, **request):
    """Goes through no proxy, whatever the environment says."""
    context = ssl.create_default_context(cafile=ca_file) if ca_file else None
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    opener = urllib.request.build_opener(*handlers)
    with opener.open(urllib.request.Request(url, **request), timeout=30) as response:
        return response.read().decode()


class Server:
    ready_path = "/-/ready"

    def __init__(self, folder):
        self.folder = folder / type(self).__name__
        self.folder.mkdir()
        self.address = free_address()
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with open(self.folder / "log", "a") as log:
            command = [str(word) for word in self.command()]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env={}, stdout=log, stderr=log
            )
        eventually(self.is_ready, type(self).__name__, TIMEOUT)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
        try:
            return self.get(self.ready_path) is not None
        except OSError:
            return False

    def get(self, path):
        return fetch(f"http://{self.address}{path}")

    def write(self, name, content):
        """JSON is YAML too."""
        (self.folder / name).write_text(
            content if isinstance(content, str) else json.dumps(content)
        )
        return self.folder / name


class Etcd(Server):
    ready_path = "/health"

    def command(self):
        url, peer = f"http://{self.address}", f"http://{free_address()}"
        return [
            program("etcd"),
            *("--listen-client-urls", url, "--advertise-client-urls", url),
            *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer),
            *("--initial-cluster", f"default={peer}"),
        ]


class Registry(Server):
    ready_path = "/v2/"

    def command(self):
        storage = {"filesystem": {"rootdirectory": str(self.folder)}}
        config = {"version": "0.1", "storage": storage, "http": {"addr": self.address}}
        return [program("docker-registry"), "serve", self.write("config.yaml", config)]

    def push(self, name, *files):
        reference = f"{self.address}/{name}"
        command = [program("oras"), "push", "--plain-http", reference, *(f.name for f in files)]
        env = {"HOME": self.folder}
        subprocess.run(command, cwd=files[0].parent, env=env, check=True, capture_output=True)
        return reference


class Alertmanager(Server):
    def __init__(self, folder, config=None):
        super().__init__(folder)
        self.config = config or {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}

    def command(self):
        # Debian's build wants its templates in /usr/share, and the package is only unpacked.
        script = 'mount --bind "$0" /usr/share && exec "$@"'
        return [
            *("/usr/bin/unshare", "-m", "sh", "-c", script, INPUTS / "servers/usr/share"),
            program("prometheus-alertmanager"),
            f"--config.file={self.write('config.yaml', self.config)}",
            f"--storage.path={self.folder}",
            f"--web.listen-address={self.address}",
            f"--web.external-url=http://{self.address}",
            "--cluster.listen-address=",
        ]

    def alerts(self, name):
        alerts = json.loads(self.get("/api/v2/alerts"))
        return [alert for alert in alerts if alert["labels"]["alertname"] == name]


class Prometheus(Server):
    def __init__(self, folder, target, labels, rules, alertmanager):
        super().__init__(folder)
        self.config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(self.write("rules.yaml", rules))],
            "alerting": {
                "alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]
            },
            "scrape_configs": [
                {
                    "job_name": "agents",
                    "honor_labels": True,
                    "static_configs": [{"targets": [target], "labels": labels}],
                }
            ],
        }

    def command(self):
        return [
            program("prometheus"),
            f"--config.file={self.write('config.yaml', self.config)}",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address={self.address}",
            f"--web.external-url=http://{self.address}",
        ]

    def query(self, expression):
        path = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        return json.loads(self.get(path))["data"]["result"]
