"""A PostgreSQL as the unit and the chart expect it, with a certificate that they can check."""

import subprocess

from postgres import PostgreSQL

# The second is this machine's loopback, as an emulated one sees it.
NAMES = "subjectAltName=IP:127.0.0.1,IP:10.0.0.1"


class TlsPostgreSQL(PostgreSQL):
    def __init__(self, folder):
        super().__init__(folder, ssl="on")
        self.ca_file = self.make_certificate("server")

    def make_certificate(self, name):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=db -addext {NAMES}"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run([*command.split(), *files], cwd=self.data, check=True, capture_output=True)
        return self.data / f"{name}.crt"
