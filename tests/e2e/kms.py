"""Key services on loopback. Each has the `key` that cosign names, and the `env` that it needs."""

import json
import subprocess
import threading
from base64 import b64decode, b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import INPUTS, need
from servers import Server, fetch


class Vault(Server):
    """HashiCorp's real server, with a key in its transit engine."""

    ready_path = "/v1/sys/health"
    key = "hashivault://cuwarden"
    token = "only-for-tests"

    def command(self):
        return [
            need(INPUTS / "vault/bin/vault", "vault"),
            *("server", "-dev", "-dev-no-store-token", f"-dev-root-token-id={self.token}"),
            f"-dev-listen-address={self.address}",
        ]

    def start(self):
        super().start()
        self.env = {"VAULT_ADDR": f"http://{self.address}", "VAULT_TOKEN": self.token}
        self.post("sys/mounts/transit", type="transit")
        self.post("transit/keys/cuwarden", type="ecdsa-p256")

    def is_ready(self):
        # The server is healthy before its token exists.
        return super().is_ready() and "Root Token" in (self.folder / "log").read_text()

    def post(self, path, **fields):
        url, body = f"http://{self.address}/v1/{path}", json.dumps(fields).encode()
        fetch(url, data=body, headers={"X-Vault-Token": self.token})


class AwsKmsStandIn:
    """The three calls of AWS KMS that cosign makes, with openssl for the key.

    moto would not do: it hashes a digest again before it signs.
    """

    key = "awskms:///alias/cuwarden"

    def __init__(self, folder):
        self.pem = folder / "kms.pem"
        self.openssl("ecparam", "-genkey", "-name", "prime256v1", "-out", self.pem)

    def __enter__(self):
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(answer(self.headers["X-Amz-Target"], request)).encode()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.address = f"127.0.0.1:{self.server.server_port}"
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "only-for-tests",
            "AWS_SECRET_ACCESS_KEY": "only-for-tests",
        }
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, call, request):
        assert request["KeyId"] == "alias/cuwarden"
        if call == "TrentService.DescribeKey":
            return {"KeyMetadata": {"KeyId": "1", "SigningAlgorithms": ["ECDSA_SHA_256"]}}
        if call == "TrentService.GetPublicKey":
            return {
                "PublicKey": self.openssl("pkey", "-in", self.pem, "-pubout", "-outform", "DER")
            }
        assert (call, request["MessageType"]) == ("TrentService.Sign", "DIGEST")
        digest = b64decode(request["Message"])
        return {"Signature": self.openssl("pkeyutl", "-sign", "-inkey", self.pem, stdin=digest)}

    @staticmethod
    def openssl(*arguments, stdin=b""):
        return b64encode(subprocess.check_output(["openssl", *arguments], input=stdin)).decode()
