"""Plays the kubelet's part for the chart's DaemonSet, with runc.

The command, the volumes, the user, the capabilities and the seccomp profile are the pod's. The
network is the machine's, since all the servers are on its loopback.
"""

import base64
import json
import secrets
import shutil
import threading
from pathlib import Path

from cluster import NODE
from harness import BUILD, INPUTS, json_lines
from runtimes import IMAGE, each, pairs


class DaemonPod:
    def __init__(self, api, namespace, runc, containerd, folder):
        self.api, self.namespace, self.runc, self.containerd = api, namespace, runc, containerd
        daemon_set = api.call(f"/apis/apps/v1/namespaces/{namespace}/daemonsets/cuwarden")
        self.spec = daemon_set["spec"]["template"]["spec"]
        self.volumes = {v["name"]: self.volume(v, folder / v["name"]) for v in self.spec["volumes"]}
        self.lines = []
        self.log = []
        for container in self.spec.get("initContainers", []):
            self.start(container).finish().succeeded()
        self.containers = {item["name"]: self.start(item) for item in self.spec["containers"]}
        agent = self.containers["agent"].client
        for stream, lines in (agent.stdout, self.lines), (agent.stderr, self.log):
            threading.Thread(target=self.collect, args=(stream, lines), daemon=True).start()

    @staticmethod
    def collect(stream, lines):
        for line in stream:
            lines.append(line)

    @property
    def events(self):
        assert self.containers["agent"].client.poll() is None, "".join(self.log)
        return json_lines("".join(self.lines))

    def volume(self, volume, folder):
        if "hostPath" in volume:
            Path(volume["hostPath"]["path"]).mkdir(exist_ok=True)
            return Path(volume["hostPath"]["path"])
        folder.mkdir(parents=True)
        if "emptyDir" in volume:
            folder.chmod(0o777)
        elif "configMap" in volume:
            path = f"/api/v1/namespaces/{self.namespace}/configmaps/{volume['configMap']['name']}"
            for name, text in self.api.call(path)["data"].items():
                (folder / name).write_text(text)
        elif "secret" in volume:
            self.copy_secret(volume["secret"], folder)
        else:
            assert "projected" in volume
            shutil.copy(self.api.ca_file, folder / "ca.crt")
            self.renew_token(folder)
        return folder

    def copy_secret(self, source, folder):
        listed = self.api.call(f"/api/v1/namespaces/{self.namespace}/secrets")["items"]
        found = [item for item in listed if item["metadata"]["name"] == source["secretName"]]
        assert found or source.get("optional"), "a kubelet would start no container of the pod"
        for name, text in (found[0]["data"] if found else {}).items():
            (folder / "next").write_bytes(base64.b64decode(text))
            (folder / "next").rename(folder / name)

    def refresh_secrets(self):
        for volume in self.spec["volumes"]:
            if "secret" in volume:
                self.copy_secret(volume["secret"], self.volumes[volume["name"]])

    def renew_token(self, folder=None):
        """Gives the path of the secret that kept the old token valid."""
        old = getattr(self, "secret", None)
        self.secret = f"token-{secrets.token_hex(4)}"
        folder = folder or self.volumes["token"]
        token = self.api.token_of(self.namespace, self.spec["serviceAccountName"], self.secret)
        (folder / "next").write_text(token)
        (folder / "next").rename(folder / "token")
        return f"/api/v1/namespaces/{self.namespace}/secrets/{old}"

    def runtime_defaults(self, capabilities):
        """containerd's own spec, whose seccomp profile depends on the capabilities."""
        name = secrets.token_hex(8)
        flags = ["--snapshotter=native", "--seccomp", *each("--cap-add", capabilities)]
        self.containerd.call("containers", "create", *flags, IMAGE, name, "true").succeeded()
        return json.loads(self.containerd.call("containers", "info", "--spec", name).out)

    def environment(self, container):
        host, port = self.api.address.split(":")
        env = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
        env["PATH"] = f"{BUILD}:{INPUTS}/kubernetes/bin:/usr/bin"
        for variable in container.get("env", []):
            if source := variable.get("valueFrom"):
                assert source["fieldRef"]["fieldPath"] == "spec.nodeName"
            env[variable["name"]] = NODE if source else variable.get("value", "")
        return pairs(env)

    def start(self, container):
        security = container["securityContext"]
        assert security["capabilities"]["drop"] == ["ALL"] and not security.get("privileged")
        assert self.spec["securityContext"]["seccompProfile"]["type"] == "RuntimeDefault"
        capabilities = [f"CAP_{name}" for name in security["capabilities"].get("add", [])]
        defaults = self.runtime_defaults(capabilities)

        def change(config):
            config["root"]["readonly"] = security["readOnlyRootFilesystem"]
            config["process"].update(
                env=self.environment(container),
                user={"uid": security["runAsUser"], "gid": security.get("runAsGroup", 0)},
                capabilities=dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
                noNewPrivileges=not security.get("allowPrivilegeEscalation", True),
            )
            for key in ("seccomp", "maskedPaths", "readonlyPaths"):
                config["linux"][key] = defaults["linux"][key]
            own = ["mount", "ipc", "cgroup", *([] if self.spec.get("hostPID") else ["pid"])]
            config["linux"]["namespaces"] = [{"type": kind} for kind in own]
            # The files of the container image stay. There is no /tmp, nor any folder of the test's.
            image = [mount for mount in config["mounts"] if "ro" in mount.get("options", [])]
            config["mounts"] = defaults["mounts"] + image
            for mount in container["volumeMounts"]:
                options = ["rbind", "ro" if mount.get("readOnly") else "rw"]
                source = self.volumes[mount["name"]]
                config["mounts"].append(
                    {"destination": mount["mountPath"], "source": source, "options": options}
                )

        return self.runc.start(container["command"] + container.get("args", []), change=change)
