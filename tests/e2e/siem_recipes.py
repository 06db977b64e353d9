"""The recipes of docs/siem.md, the real programs that run them, and a server that they post to."""

import http.server
import json
import re
import ssl
import threading
from dataclasses import dataclass

from harness import INPUTS, ROOT, need
from servers import Server, make_certificate

SHIPPERS = INPUTS / "log-shippers"
LIBRARIES = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu", "usr/lib/syslog-ng"]


def recipe(heading, replacements):
    """The block of code under a heading, with a test's own paths and addresses."""
    doc = (ROOT / "docs/siem.md").read_text()
    text = re.search(rf"^#+ {heading}\n.*?^```\w*\n(.*?)^```", doc, re.M | re.S)[1]
    for old, new in replacements.items():
        assert old in text, old
        text = text.replace(old, str(new))
    assert "example.com" not in text
    return text


class Shipper(Server):
    def __init__(self, folder, config):
        folder.mkdir(exist_ok=True)
        super().__init__(folder)
        self.config = config

    def unpacked(self, name):
        libraries = ":".join(str(SHIPPERS / folder) for folder in LIBRARIES)
        program = need(SHIPPERS / "usr/sbin" / name, name)
        return ["/usr/bin/env", f"LD_LIBRARY_PATH={libraries}", program]

    def is_ready(self):
        assert self.process.poll() is None, self.said
        return (self.folder / "pid").exists()

    @property
    def said(self):
        return (self.folder / "log").read_text()


class Rsyslog(Shipper):
    def command(self):
        # As in Debian's own file, an input is loaded before the recipe is read.
        main = f"""
            module(load="imuxsock" SysSock.Name="{self.folder}/socket")
            $WorkDirectory {self.folder}
            $IncludeConfig {self.write("cuwarden.conf", self.config)}
            syslog.warning {self.folder}/log
        """
        return [
            *self.unpacked("rsyslogd"),
            *("-n", "-f", self.write("rsyslog.conf", main), "-i", self.folder / "pid"),
            *("-M", SHIPPERS / LIBRARIES[0] / "rsyslog"),
        ]


class SyslogNg(Shipper):
    def command(self):
        config = self.write("syslog-ng.conf", f"@version: current\n{self.config}")
        return [
            *self.unpacked("syslog-ng"),
            *("--foreground", "--no-caps", "--stderr"),
            f"--module-path={next(SHIPPERS.glob('usr/lib/syslog-ng/[0-9]*'))}",
            f"--cfgfile={config}",
            *(f"--{flag}={self.folder}/{flag}" for flag in ("persist-file", "control")),
            f"--pidfile={self.folder}/pid",
        ]


@dataclass
class Request:
    path: str
    authorization: str
    body: str


class Recorder(http.server.ThreadingHTTPServer):
    """Keeps what is posted to it, and answers with `reply`. With a folder, it speaks HTTPS."""

    def __init__(self, reply, tls_folder=None):
        super().__init__(("127.0.0.1", 0), RecordingHandler)
        self.reply = reply if isinstance(reply, str) else json.dumps(reply)
        self.requests = []
        self.address = f"127.0.0.1:{self.server_port}"
        if tls_folder:
            self.certificate = make_certificate(tls_folder, "recorder")
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.certificate.with_suffix(".key"))
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class RecordingHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        reply = self.server.reply.encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append(Request(self.path, self.headers["Authorization"], body))
        self.do_GET()

    def log_message(self, *_):
        pass
