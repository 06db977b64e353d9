"""Builds packages and container images from readable descriptions."""

import gzip
import io
import json
import tarfile
import zipfile
from dataclasses import dataclass

import zstandard
from harness import digest_of

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"


@dataclass
class Link:
    target: str
    kind: bytes = tarfile.SYMTYPE


def tar(files, compression="", mode=0o644):
    """`files` maps names to bytes, to a Link, or to None for a folder."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            # Only root can enter a folder that lacks these bits.
            member.mode = mode | 0o111 if content is None else mode
            if isinstance(content, bytes):
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            else:
                member.type = content.kind if content else tarfile.DIRTYPE
                member.linkname = content.target if content else ""
                archive.addfile(member)
    return output.getvalue()


def zip_of(files, compression=zipfile.ZIP_DEFLATED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", compression, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return output.getvalue()


def installed_wheel(name, version, files):
    record = "".join(f'"{path}",,\r\n' for path in files)
    return {**files, f"{name}-{version}.dist-info/RECORD": record.encode()}


def conda_index(name, version):
    return {"info/index.json": json.dumps({"name": name, "version": version}).encode()}


def conda_package(name, version, files):
    parts = {"pkg": files, "info": conda_index(name, version)}
    members = {
        f"{k}-{name}-{version}-0.tar.zst": zstandard.compress(tar(v)) for k, v in parts.items()
    }
    return zip_of(members, zipfile.ZIP_STORED)


def oci_layout(layers, mode=0o644, config=None):
    """Gives the layout's files. A layer is as for `tar`, or is the bytes of its blob."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        files["blobs/" + digest_of(content).replace(":", "/")] = content
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}

    tars = [layer if isinstance(layer, bytes) else tar(layer, mode=mode) for layer in layers]
    blobs = [
        t if t is layer else gzip.compress(t, 1) for t, layer in zip(tars, layers, strict=True)
    ]
    rootfs = {"type": "layers", "diff_ids": [digest_of(layer) for layer in tars]}
    platform = {"architecture": "amd64", "os": "linux"}
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": blob("config.v1+json", {**platform, "rootfs": rootfs, "config": config or {}}),
        "layers": [blob("layer.v1.tar+gzip", layer) for layer in blobs],
    }
    index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", manifest)]}
    return {**files, "index.json": json.dumps(index).encode()}
