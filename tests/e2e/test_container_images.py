"""Container images, as the real skopeo writes and fetches them."""

import gzip
import json
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from containers import MANIFEST_TYPE, Link, installed_wheel, oci_layout, tar, zip_of
from harness import FIXTURES, FOREIGN, GOOD, digest_of, need
from wrappers import READABLE, wrap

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


def saved_by_podman(warden, form):
    """The files of a container image with a foreign module, and the name of its layer."""
    saved = wrap(READABLE[f"podman {form}"], FOREIGN, warden.folder / "saved")
    if saved.is_file():
        warden.plain(["tar", "xf", saved, "--one-top-level=unpacked"]).succeeded()
        saved = warden.folder / "unpacked"
    paths = [path for path in saved.rglob("*") if path.is_file() and not path.is_symlink()]
    files = {str(path.relative_to(saved)): path.read_bytes() for path in paths}
    return files, max(files, key=lambda name: len(files[name]))


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive", "oci-dir", "docker-dir"])
def test_a_part_that_is_not_what_the_manifest_says_is_never_clean(cuwarden, form):
    cuwarden.scan(GOOD).succeeded()
    files, layer = saved_by_podman(cuwarden, form)
    (config,) = [name for name in files if b'"diff_ids"' in files[name]]
    harmless = tar({"op.so": MODULE})
    changes = [
        {layer: bytes(len(files[layer]))},
        {layer: bytes(1024)},
        {layer: harmless},
        {layer: gzip.compress(harmless).ljust(len(files[layer]), b"\0")},
        {config: files[config].replace(b"linux", b"Linux")},
    ]
    assert cuwarden.verify(cuwarden.write_tree("intact", files)).status == 1
    for number, change in enumerate(changes):
        (name,) = change
        folder = cuwarden.write_tree(f"changed-{number}", files | change)
        packed = cuwarden.write("changed.tgz", tar(files | change, "gz"))
        for path in (folder, packed):
            result = cuwarden.verify(path)
            assert result.status == 2, result.err
            assert any(name in gap["reason"] and "manifest" in gap["reason"] for gap in result.gaps)


def test_a_wrong_size_and_a_changed_manifest(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    files = oci_layout([{"op.so": MODULE}])
    index = json.loads(files["index.json"])
    listed = index["manifests"][0]
    manifest = "blobs/" + listed["digest"].replace(":", "/")
    changed = files | {
        manifest: files[manifest].replace(b'"schemaVersion": 2', b'"schemaVersion":2 ')
    }
    result = cuwarden.verify(cuwarden.write_tree("changed", changed))
    assert result.status == 2 and f"the manifest {manifest} does not have" in result.err
    listed["size"] += 1
    result = cuwarden.verify(
        cuwarden.write_tree("longer", files | {"index.json": json.dumps(index)})
    )
    assert result.status == 2 and f"but the manifest says {listed['size']}" in result.err


def test_an_older_docker_save_may_have_compressed_layers(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    files, layer = saved_by_podman(cuwarden, "docker-archive")
    packed = files | {layer: gzip.compress(files[layer])}
    assert cuwarden.verify(cuwarden.write("saved.tar", tar(packed))).status == 1


def with_a_gigabyte_of_zeros(compressor):
    return f"truncate -s 1G root/log && tar c -C root log payload | {compressor} > out"


LAYERS_THAT_ENGINES_TAKE = {
    "pzstd": "tar c -C root payload | pzstd > out",
    "no padding": f"tar cf a -C root payload && head -c {512 + len(MODULE)} a | gzip > out",
    "zeros with gzip": with_a_gigabyte_of_zeros("pigz"),
    "zeros with zstd": with_a_gigabyte_of_zeros("zstd"),
}


@pytest.mark.parametrize("name", LAYERS_THAT_ENGINES_TAKE)
def test_layers_that_engines_take(cuwarden, name):
    cuwarden.scan(GOOD).succeeded()
    layer = wrap(LAYERS_THAT_ENGINES_TAKE[name], GOOD, cuwarden.folder / "layer").read_bytes()
    image = cuwarden.write("image.tar", tar(oci_layout([layer])))
    assert cuwarden.verify(image).succeeded().verdicts == ["known"]


def test_a_layer_that_stops_one_byte_early_is_damaged(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    layer = gzip.compress(tar({"op.so": MODULE + b"text"})[: 512 + len(MODULE) + 3])
    assert cuwarden.verify(cuwarden.write_tree("image", oci_layout([layer]))).status == 2


def test_a_deletion_after_the_end_of_a_layer_hides_nothing(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    layers = [{"op.so": FOREIGN.read_bytes()}, tar({"a": b"a"}) + tar({".wh.op.so": b""})]
    assert cuwarden.verify(cuwarden.write_tree("image", oci_layout(layers))).status == 1


def docker_save(config_name, layers):
    """`layers` maps each name to the tar file that the configuration lists, and its bytes."""
    config = {"rootfs": {"diff_ids": [digest_of(listed) for listed, _ in layers.values()]}}
    manifest = [{"Config": config_name, "Layers": list(layers)}]
    texts = {config_name: config, "manifest.json": manifest}
    files = {name: stored for name, (_, stored) in layers.items()}
    return files | {name: json.dumps(text).encode() for name, text in texts.items()}


@pytest.mark.parametrize(
    "name", ["blobs/sha256/{}", "blobs/sha256/{}.tar.gz", "{}.tar.gz", "a/layer.tar"]
)
def test_docker_save_is_checked_by_its_configuration(cuwarden, name):
    cuwarden.scan(GOOD).succeeded()
    listed = tar({"op.so": MODULE})
    for content, status in [(listed, 0), (bytes(10240), 2), (tar({"other.so": MODULE}), 2)]:
        stored = gzip.compress(content)
        layers = {name.format(digest_of(stored)[7:]): (listed, stored)}
        result = cuwarden.verify(
            cuwarden.write("saved.tar", tar(docker_save("config.json", layers)))
        )
        assert result.status == status and "skipped" not in result.err, result.err


def test_a_layer_of_any_name_is_read(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    layer = tar({"op.so": MODULE})
    cuwarden.write("saved.tar", tar(docker_save("config.json", {"first.tar": (layer, layer)})))
    result = cuwarden.verify("saved.tar").succeeded()
    assert result.verdicts == ["known"] and "its digest could not be compared" in result.err


def test_a_deletion_that_an_engine_may_not_apply_hides_nothing(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    foreign, deletion = tar({"op.so": FOREIGN.read_bytes()}), tar({".wh.op.so": b""})
    layers = {
        "blobs/sha256/" + digest_of(layer)[7:]: (layer, layer) for layer in (foreign, deletion)
    }
    both = oci_layout([foreign]) | docker_save("config.json", layers)
    assert cuwarden.verify(cuwarden.write_tree("both", both)).status == 1
    as_zip = oci_layout([foreign, zip_of({".wh.op.so": b""})])
    assert "is not a tar file" in cuwarden.verify(cuwarden.write_tree("zip", as_zip)).err
