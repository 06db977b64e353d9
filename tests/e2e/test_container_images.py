"""Container images, as the real skopeo writes and fetches them."""

import gzip
import json
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from containers import MANIFEST_TYPE, Link, installed_wheel, oci_layout, tar, zip_of
from harness import FIXTURES, FOREIGN, GOOD, need

MODULE = GOOD.read_bytes()
LAYERS = [
    {
        **installed_wheel("ops", "1.0", {"kept.so": MODULE, "upgraded.so": FOREIGN.read_bytes()}),
        "deleted.so": MODULE,
        "deleted-too.so": MODULE,
        "still-linked.so": Link("deleted-too.so", tarfile.LNKTYPE),
        "gone/a.so": MODULE,
        "gone-not/a.so": MODULE,
        "./opaque/a.so": MODULE,
        "now-a-link/a.so": MODULE,
        "merged/a.so": MODULE,
        "cache/ops.whl": zip_of({"inner.so": MODULE}),
    },
    {},
    {
        ".wh.deleted.so": b"",
        ".wh.deleted-too.so": b"",
        ".wh.gone": b"",
        "opaque/b.so": MODULE,
        "opaque/.wh..wh..opq": b"",
        "now-a-link": Link("merged"),
        "merged": None,
        ".wh.ops-1.0.dist-info": b"",
        **installed_wheel("ops", "2.0", {"upgraded.so": MODULE}),
    },
]
VISIBLE = {
    "cache/ops.whl!/inner.so": None,
    "gone-not/a.so": None,
    "kept.so": None,
    "merged/a.so": None,
    "opaque/b.so": None,
    "still-linked.so": None,
    "upgraded.so": "2.0",
}


@pytest.fixture
def skopeo():
    return need(shutil.which("skopeo"), "skopeo")


def check_visible(warden, name):
    warden.scan(name).succeeded()
    (sources,) = warden.sources().values()
    assert {s["path"].removeprefix(f"{name}!/"): s.get("version") for s in sources} == VISIBLE


def test_an_oci_layout_honours_deletions(cuwarden):
    cuwarden.write_tree("image", oci_layout(LAYERS))
    check_visible(cuwarden, "image")


@pytest.mark.parametrize("transport", ["docker-archive", "oci-archive"])
def test_archives_honour_deletions(cuwarden, skopeo, transport):
    cuwarden.write_tree("image", oci_layout(LAYERS))
    cuwarden.plain([skopeo, "copy", "oci:image", f"{transport}:saved.tar"]).succeeded()
    check_visible(cuwarden, "saved.tar")
    cuwarden.write("saved.tgz", gzip.compress((cuwarden.folder / "saved.tar").read_bytes()))
    check_visible(cuwarden, "saved.tgz")


@pytest.fixture
def registry(cuwarden):
    """Serves LAYERS on loopback, as HOST/train:1."""
    files = oci_layout(LAYERS)
    manifest = json.loads(files["index.json"])["manifests"][0]["digest"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rsplit("/", 1)[1]
            digest = manifest if name == "1" else name
            body = b"{}" if self.path == "/v2/" else files.get("blobs/" + digest.replace(":", "/"))
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", MANIFEST_TYPE)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        settings = f'[[registry]]\nlocation = "{host}"\ninsecure = true\n'
        cuwarden.write(".config/containers/registries.conf", settings)
        cuwarden.env["HOME"] = str(cuwarden.folder)
        yield host
        server.shutdown()


def test_a_registry(cuwarden, skopeo, registry):
    check_visible(cuwarden, f"docker://{registry}/train:1")
    missing = cuwarden.verify(f"docker://{registry}/train:2")
    assert missing.status == 2 and "skopeo failed" in missing.err
    cuwarden.env["PATH"] = "/nowhere"
    assert "needs skopeo" in cuwarden.verify(f"docker://{registry}/train:1").err


def test_a_poisoned_base_image_fails(cuwarden):
    cuwarden.scan(cuwarden.write_tree("good", oci_layout([{"op.so": MODULE}]))).succeeded()
    poisoned = oci_layout([{"usr/lib/libz.so": b"host" + FOREIGN.read_bytes()}, {"op.so": MODULE}])
    result = cuwarden.verify(cuwarden.write("bad.tar", tar(poisoned)).name)
    assert result.status == 1
    assert {event["module"]["path"]: event["verdict"] for event in result.events} == {
        "bad.tar!/op.so": "known",
        "bad.tar!/usr/lib/libz.so": "unknown",
    }


@pytest.mark.parametrize("damage", ["missing", "cut", "not a tar file"])
def test_a_bad_layer_is_never_clean(cuwarden, damage):
    cuwarden.scan(GOOD).succeeded()
    files = oci_layout([{"op.so": MODULE}])
    (layer,) = [name for name, content in files.items() if content.startswith(b"\x1f\x8b")]
    content = files.pop(layer)
    if damage != "missing":
        files[layer] = content[: len(content) // 2] if damage == "cut" else gzip.compress(b"text")
    result = cuwarden.verify(cuwarden.write_tree("image", files))
    assert result.status == 2
    assert layer in result.gaps[0]["reason"]


def test_posing_as_a_container_image_hides_nothing(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    files = {
        **oci_layout([{"op.so": MODULE}]),
        "hidden.cubin": (FIXTURES / "sm_35.cubin").read_bytes(),
    }
    assert cuwarden.verify(cuwarden.write_tree("env", files)).status == 1


def test_a_hard_link_into_a_lower_layer_and_excludes_that_match_the_layout(cuwarden):
    link = Link("a.so", tarfile.LNKTYPE)
    cuwarden.write_tree("image", oci_layout([{"a.so": MODULE}, {"b.so": link}, {".wh.a.so": b""}]))
    cuwarden.scan("image", "--exclude", "*.json").succeeded()
    assert [s["path"] for s in cuwarden.sources().popitem()[1]] == ["image!/b.so"]
