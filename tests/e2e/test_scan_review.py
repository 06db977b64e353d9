"""What `scan` and `baseline diff` put first, and what `ci-job` refuses to sign."""

import base64
import hashlib
import json
import shlex
import shutil
import sys

import pytest
import zstandard
from containers import conda_index, oci_layout, tar, zip_of
from harness import FIXTURES, FOREIGN, GOOD, HERE, INPUTS, PROGRAM, ROOT, digest_of, need
from nvrtc import compile_source

MODULE, MINER = GOOD.read_bytes(), FOREIGN.read_bytes()
LIBRARY = b"host code" + MODULE
PATCHED = b"HOST code" + MODULE
WHY = ["--by", "platform-team", "--reason", "reviewed"]
GATE = "--require-approval"


def package(name, version, files):
    """The files of a wheel that pip can install."""
    info = f"{name}-{version}.dist-info"
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = ""
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f'"{path}",sha256={digest},{len(content)}\n'
    return {**files, f"{info}/RECORD": f"{record}{info}/RECORD,,\n".encode()}


def follow(warden, text):
    """Runs the command that a message gives."""
    (line,) = [line for line in text.splitlines() if ": cuwarden baseline approve " in line]
    return warden(*shlex.split(line.partition(": cuwarden ")[2])).succeeded()


def altered(warden, *paths):
    """The files that a scan finds altered, with their packages."""
    warden.scan(*paths).succeeded()
    files = warden.records()[0].get("altered_files", [])
    return {file["path"]: file["package"] for file in files}


def as_an_older_release_wrote_it(warden):
    text = zstandard.ZstdDecompressor().decompressobj().decompress(warden.baseline.read_bytes())
    records = [json.loads(line) for line in text.splitlines()]
    for record in records:
        record.pop("mining_traits", None)
    lines = "".join(json.dumps(record) + "\n" for record in records)
    return warden.write("older.baseline", zstandard.compress(lines.encode()))


@pytest.fixture(scope="module")
def hashing(cuda_library):
    """Three different builds of a kernel of one name. The last has a sign that the others lack."""
    folder = HERE / "proof_of_work"

    def build(source, arch):
        options = [f"-arch={arch}", f"-I{folder}", "-DKERNEL=checksum", "-std=c++17"]
        text = (folder / source).read_text()
        return compile_source(cuda_library("nvrtc"), text, "k.cu", "cubin", options)

    return build("sha256d.cu", "sm_80"), build("sha256d.cu", "sm_90"), build("skein.cu", "sm_90")


@pytest.fixture
def job(cuwarden):
    cuwarden.env["PATH"] = f"{PROGRAM.parent}:{cuwarden.env['PATH']}"
    cuwarden("baseline", "keygen", "key.pem").succeeded()

    def run(layers, release, *earlier, serial=1):
        image = cuwarden.write("image.tar", tar(oci_layout(layers))).name
        script = ROOT / "packaging/ci-job"
        return cuwarden.plain([script, image, "train", release, serial, "key.pem", *earlier])

    return run


def test_the_ci_job_signs_an_upgrade_with_a_miner_only_once_it_is_named(cuwarden, job):
    stock = package("ops", "1", {"ops.so": LIBRARY})
    upgrade = [stock, package("fast", "1", {"fast.so": b"host code" + MINER}), {"ops.so": PATCHED}]
    job([stock], 1).succeeded()
    for _ in range(2):
        refused = job(upgrade, 2, "train-1.baseline")
        assert refused.status == 1
        assert [file.name for file in cuwarden.folder.glob("train-2*")] == [
            "train-2.baseline.unapproved"
        ]
    assert refused.err.startswith("cuwarden: New mining traits in image.tar!/fast.so (fast 1)\n")
    assert "- Altered file: image.tar!/ops.so differs from the record of ops 1\n" in refused.out

    flags = ["--workload", "train", *WHY]
    cuwarden("baseline", "approve", "train.approvals", digest_of(MINER), *flags).succeeded()
    refused = job(upgrade, 2, "train-1.baseline")
    assert refused.status == 1
    assert f"approve train.approvals {digest_of(PATCHED)} --reason" in refused.err
    follow(cuwarden, refused.err)
    signed = job(upgrade, 2, "train-1.baseline").succeeded()
    assert f"the module {digest_of(MINER)} was approved by platform-team: reviewed" in signed.out
    cuwarden("verify", FOREIGN, "--baseline", "train-2.baseline", "--trust", "key.pub").succeeded()
    assert not (cuwarden.folder / "train-2.baseline.unapproved").exists()

    # The signed baseline now carries the approvals, and they cover no other bytes.
    (cuwarden.folder / "train.approvals").unlink()
    assert "Both trust the same" in job(upgrade, 3, "train-2.baseline").succeeded().out
    assert job([*upgrade, {"ops.so": b"!" + PATCHED}], 4, "train-3.baseline").status == 1


def test_a_refusal_leaves_the_signed_edition_of_the_same_release(cuwarden, job):
    job([{"ops.so": LIBRARY}], 1).succeeded()
    upgrade = [{"ops.so": LIBRARY, "fast.so": MINER}], 1, "train-1.baseline"
    for _ in range(2):
        refused = job(*upgrade, serial=2)
        assert refused.status == 1
    cuwarden("baseline", "verify-signature", "train-1.baseline", "--trust", "key.pub").succeeded()
    follow(cuwarden, refused.err)
    signed = job(*upgrade, serial=2).succeeded()
    assert "serial 1 → 2" in signed.out and signed.out.count("1 module added") == 1
    assert "all that is new was approved" in signed.err


def test_the_ci_job_leaves_out_a_shared_baseline(cuwarden, job):
    cuwarden("scan", GOOD, "--workload", "stock", "-o", "stock.baseline").succeeded()
    cuwarden.env["CUWARDEN_SHARED"] = "stock.baseline"
    job([{"ops.so": LIBRARY}], 1).succeeded()
    assert cuwarden.records("train-1.baseline")[0]["modules"] == 0
    cuwarden("baseline", "revoke", "our deny list", GOOD, "--workload", "deny", *WHY).succeeded()
    cuwarden.env["CUWARDEN_SHARED"] += ":our deny list"
    refused = job([{"ops.so": LIBRARY}], 2)
    assert refused.status == 1 and "revoked" in refused.err
    mistaken = job([{"ops.so": LIBRARY}], 2, "absent.baseline")
    assert (mistaken.status, mistaken.err) == (2, "ci-job: cannot read absent.baseline\n")


def test_a_plain_scan_warns_once_and_is_no_approval(cuwarden):
    assert "New mining traits" in cuwarden.scan(GOOD, FOREIGN).succeeded().err
    assert "nothing new to review" in cuwarden.scan(GOOD, FOREIGN).succeeded().err
    assert f"mining?     {digest_of(FOREIGN)}" in cuwarden("baseline", "show", "train.baseline").out
    refused = cuwarden.scan(GOOD, FOREIGN, GATE)
    assert refused.status == 1 and "train.baseline was not written" in refused.summary
    follow(cuwarden, refused.err)
    cuwarden.scan(GOOD, FOREIGN, GATE).succeeded()
    assert [s["how"] for s in cuwarden.sources()[digest_of(FOREIGN)]] == ["approve", "scan"]
    # An approval of what the scan no longer finds is not carried along.
    cuwarden.scan(GOOD, GATE).succeeded()
    assert list(cuwarden.sources()) == [digest_of(GOOD)]


def test_a_rebuild_is_not_new_but_a_borrowed_name_is(cuwarden, hashing):
    original, rebuilt, other_signs = hashing
    cuwarden.scan(cuwarden.write("1.whl", zip_of(package("ops", "1", {"k.so": original}))))
    earlier = cuwarden.baseline.rename(cuwarden.folder / "earlier")

    def review(files):
        return cuwarden.scan(cuwarden.write("2.zip", zip_of(files)), GATE, "--previous", earlier)

    upgrade = package("ops", "2", {"k.so": rebuilt})
    assert "The same mining traits as before: 1 rebuilt module" in review(upgrade).succeeded().err
    review(package("renamed", "2", {"k.so": original})).succeeded()
    assert review(package("ops", "2", {"k.so": other_signs})).status == 1
    assert review(package("other", "2", {"k.so": rebuilt})).status == 1
    assert review({"k.so": rebuilt, "ops": rebuilt}).status == 1
    cuwarden("baseline", "revoke", earlier, digest_of(original), *WHY).succeeded()
    assert review(upgrade).status == 1


def test_an_approval_that_has_run_out_is_asked_for_again(cuwarden):
    cuwarden.scan(FOREIGN).succeeded()
    ended = [digest_of(FOREIGN), *WHY, "--until", "2001-01-01"]
    cuwarden("baseline", "approve", cuwarden.baseline, *ended).succeeded()
    assert cuwarden.scan(FOREIGN, GATE, "--previous", cuwarden.baseline).status == 1


def test_what_was_never_searched_is_not_shown_as_clean(real, hashing):
    learned = real.trust(FOREIGN).baseline.rename(real.folder / "learned")
    assert "mining_traits" not in real.records(learned)[1]
    assert "1 module, never searched" in real("baseline", "show", learned).out
    real.scan(GOOD).succeeded()
    assert real.records()[1]["mining_traits"] == []
    shown = real("baseline", "diff", real.baseline, learned).out
    assert "- Never searched for mining traits: 1 new module\n" in shown

    real.scan(FOREIGN, GATE, "--previous", learned).succeeded()
    for order in ([learned, real.baseline], [real.baseline, learned]):
        real("baseline", "merge", *order, "-o", "both").succeeded()
        assert real.records("both")[1]["mining_traits"] == real.inspect(FOREIGN)[0]["mining_traits"]

    real.scan(real.write("k.so", hashing[0])).succeeded()
    older = as_an_older_release_wrote_it(real)
    refused = real.scan(real.write("k.so", hashing[1]), GATE, "--previous", older)
    assert refused.status == 1 and "never searched, so it may have had such traits" in refused.err


def test_a_file_with_traits_is_approved_only_with_their_digests(cuwarden):
    cuwarden.scan(FIXTURES / "sm_35.cubin").succeeded()
    before = cuwarden.baseline.read_bytes()
    library = cuwarden.write("my op.so", LIBRARY + MINER)
    approve = ["baseline", "approve", cuwarden.baseline, library, *WHY, "--until", "2999-01-01"]
    for others in ([], [digest_of(MODULE)]):
        refused = cuwarden(*approve, *others)
        refused.refused(2, "search_nonce", digest_of(MINER))
    assert cuwarden.baseline.read_bytes() == before
    follow(cuwarden, refused.err)
    assert cuwarden.verify(library).verdicts == ["known", "known"]
    (source,) = cuwarden.sources()[digest_of(MINER)]
    assert (source["path"], source["until"][:4]) == (str(library), "2999")
    cuwarden(*approve, digest_of(MINER)[:20]).succeeded()


def test_mistakes_in_the_review_flags(cuwarden):
    cuwarden("scan", GOOD, "--workload", "serve", "-o", "serve.baseline").succeeded()
    cuwarden.scan(GOOD, "--previous", "missing").refused(2, "missing")
    cuwarden.scan(GOOD, "--approvals", GOOD).refused(2, "not a baseline")
    cuwarden.scan(GOOD, "--approvals", "serve.baseline").refused(2, '"serve", not "train"')
    assert not cuwarden.baseline.exists()


def test_the_record_of_a_real_pip_install(cuwarden):
    files = package("ops", "1", {"ops/a, b.so": LIBRARY, "ops/data.txt": b"no GPU code"})
    wheel = cuwarden.write("ops-1-py3-none-any.whl", zip_of(files))
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--target", "site", wheel]
    cuwarden.plain(pip).succeeded()
    cuwarden.write_tree("site", {"ops/data.txt": b"changed", "ops/unrecorded.so": PATCHED})
    assert "compared 2 of 3 files" in cuwarden.scan("site", wheel).succeeded().err
    assert altered(cuwarden, "site", wheel) == {}

    cuwarden.write("site/ops/a, b.so", PATCHED)
    cuwarden.write("repacked.whl", zip_of({**files, "ops/a, b.so": PATCHED}))
    assert altered(cuwarden, "site", "repacked.whl") == {
        "site/ops/a, b.so": "ops",
        "repacked.whl!/ops/a, b.so": "ops",
    }
    assert {file["digest"] for file in cuwarden.records()[0]["altered_files"]} == {
        digest_of(PATCHED)
    }


def test_a_layer_may_upgrade_a_package_but_not_overwrite_another(cuwarden):
    def altered_by(layer):
        layers = [package("ops", "1", {"ops.so": LIBRARY}), layer]
        return altered(cuwarden, cuwarden.write("i.tar", tar(oci_layout(layers))).name)

    assert altered_by(package("ops", "2", {"ops.so": PATCHED})) == {}
    assert altered_by(package("other", "1", {"ops.so": LIBRARY})) == {}
    assert altered_by(package("other", "1", {"ops.so": PATCHED})) == {"i.tar!/ops.so": "ops"}


def test_the_record_of_a_real_conda_install(cuwarden):
    prefix = need(INPUTS / "cublas-12.9.1", "cuBLAS 12.9")
    shutil.copytree(prefix / "conda-meta", cuwarden.folder / "env/conda-meta")
    library = next(prefix.glob("lib/libcublas.so.*")).resolve()
    copy = cuwarden.write("env" / library.relative_to(prefix.resolve()), library.read_bytes())
    assert "compared 1 of 1 file" in cuwarden.scan("env", GATE).succeeded().err
    with copy.open("ab") as file:
        file.write(b"more")
    # A shared baseline that has all of its modules does not hide the file.
    stock = cuwarden.baseline.rename(cuwarden.folder / "stock")
    assert list(altered(cuwarden, "env", "--without", stock).values()) == ["libcublas"]


@pytest.mark.parametrize(
    ("more", "compared", "differs"),
    [
        ({}, 1, True),
        ({"prefix_placeholder": "/build"}, 0, False),
        ({"prefix_placeholder": "/build", "sha256_in_prefix": digest_of(PATCHED)[7:]}, 1, False),
        ({"prefix_placeholder": "/build", "sha256_in_prefix": digest_of(b"")[7:]}, 1, True),
    ],
)
def test_conda_may_write_its_prefix_into_a_file(cuwarden, more, compared, differs):
    paths = [{"_path": "ops.so", "sha256": digest_of(LIBRARY)[7:], **more}]
    record = {"name": "ops", "version": "1", "files": ["ops.so"], "paths_data": {"paths": paths}}
    # pip's record is from before conda's changes.
    files = {**package("pyops", "1", {"ops.so": LIBRARY}), "ops.so": PATCHED}
    cuwarden.write_tree("env", {**files, "conda-meta/ops-1-0.json": json.dumps(record)})
    result = cuwarden.scan("env", GATE)
    assert f"compared {compared} of 1 file" in result.err and result.status == differs


def test_the_records_in_conda_packages(cuwarden):
    paths = [{"_path": name, "sha256": digest_of(LIBRARY)[7:]} for name in ("a.so", "b.so")]
    info = {**conda_index("ops", "1"), "info/paths.json": json.dumps({"paths": paths}).encode()}
    files = {"a.so": LIBRARY, "b.so": PATCHED}
    parts = {"info-ops.tar.zst": info, "pkg-ops.tar.zst": files}
    cuwarden.write("o.conda", zip_of({k: zstandard.compress(tar(v)) for k, v in parts.items()}))
    cuwarden.write("o.tar.bz2", tar(info | files, "bz2"))
    assert altered(cuwarden, "o.conda", "o.tar.bz2") == {
        "o.conda!/pkg-ops.tar.zst!/b.so": "ops",
        "o.tar.bz2!/b.so": "ops",
    }


def test_the_record_of_a_real_dpkg_install(cuwarden):
    files = {
        "DEBIAN/control": "Package: ops\nVersion: 1\nArchitecture: all\n",
        "DEBIAN/md5sums": f"{hashlib.md5(LIBRARY).hexdigest()}  usr/lib/ops.so\n",
        "usr/lib/ops.so": LIBRARY,
    }
    cuwarden.plain(["dpkg-deb", "--build", cuwarden.write_tree("ops", files)]).succeeded()
    root = cuwarden.write_tree("root", {"var/lib/dpkg/status": ""})
    dpkg = ["dpkg", f"--root={root}", "--force-not-root,bad-path", "--log=/dev/null"]
    cuwarden.plain([*dpkg, "--install", "ops.deb"]).succeeded()
    assert "compared 1 of 1 file" in cuwarden.scan("root", GATE).succeeded().err
    cuwarden.write("root/usr/lib/ops.so", PATCHED)
    assert altered(cuwarden, "root") == {"root/usr/lib/ops.so": "ops"}


def test_code_that_cannot_be_searched_is_named(stock):
    opaque = stock.err.partition("cannot be searched for mining traits")[2]
    assert "modules in nvidia-cufft" in opaque and " in torch" not in opaque


def test_the_ci_job_signs_a_stock_upgrade_of_pytorch(cuwarden, job):
    old, new = (
        need(INPUTS / f"libtorch-{version}", f"libtorch {version}")
        for version in ("2.5.1-generic", "2.6.0")
    )
    cuwarden.scan(old, "--release", "1").succeeded()
    script = ROOT / "packaging/ci-job"
    result = cuwarden.plain([script, new, "train", 2, 1, "key.pem", cuwarden.baseline]).succeeded()
    assert "nothing new to review" in result.err and "libtorch 2.5.1 → 2.6.0" in result.out
    assert (cuwarden.folder / "train-2.baseline.sig").exists()


def test_stock_frameworks_match_their_records(cuwarden, stock):
    assert "altered_files" not in cuwarden.records(stock.baseline)[0]
    files = stock.summary.partition("scanned ")[2].split()[0]
    assert f"compared {files} of {files} files" in stock.err
    assert "nothing new to review" in stock.err
