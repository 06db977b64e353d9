"""A real API server. There is no kubelet, so the tests start the containers of its pods."""

import json
import secrets
import subprocess

from harness import ROOT, TIMEOUT, json_lines
from runtimes import IMAGE, LABEL
from servers import Server, fetch, make_certificate, program

NODE = "gpu-7"
CHART = ROOT / "packaging/helm/cuwarden"


class ApiServer(Server):
    ready_path = "/readyz"

    def __init__(self, folder, etcd):
        super().__init__(folder)
        self.etcd = etcd
        self.more_flags = {}
        self.url = f"https://{self.address}"
        self.token = secrets.token_hex(16)
        self.ca_file = self.make_certificate("server")
        self.write("tokens.csv", f"{self.token},admin,admin,system:masters\n")
        rules = [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]
        self.write(
            "audit.yaml", {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}
        )
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.write("kubeconfig", config).chmod(0o600)

    def make_certificate(self, name):
        return make_certificate(self.folder, name)

    def command(self):
        flags = {
            "etcd-servers": f"http://{self.etcd.address}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.address.split(":")[1],
            "endpoint-reconciler-type": "none",
            "tls-cert-file": "server.crt",
            "tls-private-key-file": "server.key",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": "server.crt",
            "service-account-signing-key-file": "server.key",
            "service-cluster-ip-range": "10.0.0.0/24",
            # No controller makes a namespace's default account.
            "disable-admission-plugins": "ServiceAccount",
            "audit-policy-file": "audit.yaml",
            "audit-log-path": "audit.jsonl",
            **self.more_flags,
        }
        return [program("kube-apiserver"), *(f"--{name}={value}" for name, value in flags.items())]

    def get(self, path, body=None, method=None, kind="application/json"):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = json.dumps(body).encode() if body else None
        return fetch(self.url + path, self.ca_file, data=data, headers=headers, method=method)

    def call(self, path, *request):
        return json.loads(self.get(path, *request))

    def patch(self, path, body):
        return self.call(path, body, "PATCH", "application/merge-patch+json")

    def tool(self, name, *arguments, check=True):
        command = [program(name), "--kubeconfig", self.folder / "kubeconfig", *arguments]
        options = {"capture_output": True, "text": True, "timeout": TIMEOUT}
        done = subprocess.run(command, env={"HOME": self.folder}, **options)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout if check else done

    def add_namespace(self, name):
        self.call("/api/v1/namespaces", {"metadata": {"name": name}})

    def add_kinds(self, group, *kinds):
        """In place of an operator's own definitions. These accept any content."""
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        version = {"name": "v1", "served": True, "storage": True, "schema": schema}
        for kind in kinds:
            names = {"kind": kind, "plural": f"{kind.lower()}s"}
            spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
            definition = {"metadata": {"name": f"{names['plural']}.{group}"}, "spec": spec}
            self.call("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        self.tool("kubectl", "wait", "--for=condition=Established", "crd", "--all")

    def add_pod(
        self,
        namespace,
        name,
        workload=None,
        containers=("main",),
        node=NODE,
        image=IMAGE,
        **metadata,
    ):
        labels = {LABEL: workload} if workload else {}
        spec = {"nodeName": node, "containers": [{"name": c, "image": image} for c in containers]}
        pod = {"metadata": {"name": name, "labels": labels, **metadata}, "spec": spec}
        return self.call(f"/api/v1/namespaces/{namespace}/pods", pod)

    def token_of(self, namespace, account, secret):
        """Valid until the secret, which this makes, is deleted."""
        self.call(f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": secret}})
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.call(path, {"spec": spec})["status"]["token"]

    def requests(self):
        """What service accounts have asked for, such as "list pods"."""
        entries = json_lines((self.folder / "audit.jsonl").read_text())
        received = [entry for entry in entries if entry["stage"] == "RequestReceived"]
        return [f"{entry['verb']} {entry['objectRef']['resource']}" for entry in received]


def path_of(pod):
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


def start_in_pod(runtime, pod, command, container="main"):
    """With the cgroup that the kubelet would ask for, and the annotations of containerd's CRI."""
    metadata = pod["metadata"]
    annotations = {
        "container-type": "container",
        "container-name": container,
        "image-name": pod["spec"]["containers"][0]["image"],
        "sandbox-namespace": metadata["namespace"],
        "sandbox-name": metadata["name"],
        "sandbox-id": metadata["uid"],  # Gives all the containers of a pod one shim.
        "sandbox-uid": metadata["uid"],
    }
    return runtime.start(
        command,
        annotations={f"io.kubernetes.cri.{key}": value for key, value in annotations.items()},
        below=f"kubepods/burstable/pod{metadata['uid']}",
    )
