"""`verify --sarif`, against the published schema."""

import json
import os
import shutil

import pytest
from containers import oci_layout, tar, zip_of
from harness import FIXTURES, FOREIGN, GOOD, PROGRAM, ROOT, digest_of, json_lines, loading, need
from jsonschema import ValidationError
from runtimes import eventually
from sarif import Log
from servers import Registry

DEMO = ROOT / "demo/modules"
MODEL, REBUILT, TAMPERED = (DEMO / f"model{v}.fatbin" for v in ("", "-rebuilt", "-tampered"))
UNKNOWN = (DEMO / "scanner-style.ptx").read_bytes()
LIBRARY = b"host code" + GOOD.read_bytes()
WHY = ["--by", "platform-team", "--reason", "reviewed"]


@pytest.fixture
def warden(cuwarden):
    cuwarden.scan(MODEL).succeeded()
    cuwarden.report = cuwarden.folder / "out.sarif"
    return cuwarden


def verify(warden, *arguments, to="out.sarif", **options):
    return warden("verify", *arguments, "--baseline", "train.baseline", "--sarif", to, **options)


def log_of(warden, status, *arguments, **options):
    result = verify(warden, *arguments, **options)
    assert result.status == status, result.err
    log = Log(warden.report.read_text())
    assert log.invocation["exitCode"] == status
    return log


def test_a_clean_run_has_no_results(warden):
    log = log_of(warden, 0, MODEL, REBUILT)
    assert (log.results, log.notifications, log.successful) == ([], [], True)
    assert sorted(os.listdir(warden.folder)) == ["out.sarif", "train.baseline"]


def physical(run):
    return run["results"][0]["locations"][0]["physicalLocation"]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda run: run["results"][0].pop("message"), "'message' is a required"),
        (lambda run: run["results"][0].update(level="high"), "'high' is not one of"),
        (lambda run: run["invocations"][0].update(status=1), "'status' was unexpected"),
        (lambda run: physical(run)["region"].update(startLine=0), "less than the minimum"),
        (lambda run: physical(run)["artifactLocation"].update(uri="a b"), "uri-reference"),
    ],
)
def test_the_validator_rejects_a_broken_log(warden, damage, complaint):
    document = log_of(warden, 1, GOOD).document
    damage(document["runs"][0])
    with pytest.raises(ValidationError, match=complaint):
        Log(json.dumps(document))


def test_each_finding_is_a_result_with_the_most_severe_first(warden):
    warden("baseline", "revoke", "train.baseline", GOOD, *WHY).succeeded()
    files = {
        "a.ptx": UNKNOWN,
        "b.fatbin": GOOD.read_bytes()[:999],
        "c.fatbin": TAMPERED.read_bytes(),
        "d.so": LIBRARY,
        "e.fatbin": FOREIGN.read_bytes(),
        "known.fatbin": MODEL.read_bytes(),
    }
    warden.write_tree("lib", files)
    log = log_of(warden, 1, "lib")
    assert log.successful
    assert [(r.rule, r.uri, r.severity) for r in log.results] == [
        ("mining-traits", "lib/e.fatbin", 9.5),
        ("revoked", "lib/d.so", 8),
        ("modified", "lib/c.fatbin", 8),
        ("unreadable", "lib/b.fatbin", 5.5),
        ("unknown", "lib/a.ptx", 5.5),
    ]
    mining, revoked, modified, unreadable, unknown = log.results
    assert mining.text.startswith("Unknown module in lib/e.fatbin: ")
    assert "Mining trait: " in mining.text and digest_of(FOREIGN) in mining.text
    assert "platform-team" in revoked.text and "Offset: 9." in revoked.text
    assert "Changed: update_weights(float*, float const*, float)." in modified.text
    assert f"Nearest: {digest_of(MODEL)}" in modified.text
    assert "truncated" in unreadable.text
    assert unknown.line == 1


def test_the_other_outputs_stay_as_they_are(warden):
    plain, both = warden.verify(MODEL, GOOD), verify(warden, MODEL, GOOD, "--json")
    assert (both.status, both.err) == (plain.status, plain.err)
    assert [event["verdict"] for event in json_lines(both.out)] == plain.verdicts
    for name in ("-", "/dev/stdout"):
        assert verify(warden, MODEL, GOOD, to=name).out == warden.report.read_text()
        verify(warden, MODEL, "--json", to=name).refused(2, "cannot share standard output")
    assert not (warden.folder / "-").exists()


def test_a_member_of_an_archive_is_located_at_the_archive(warden):
    wheel = zip_of({"ops/op.so": LIBRARY + GOOD.read_bytes(), "ops/copy.so": LIBRARY})
    warden.write("dist/ops.whl", wheel)
    log = log_of(warden, 1, "./dist/")
    assert log.places == [("unknown", "dist/ops.whl")] * 3
    assert "dist/ops.whl!/ops/copy.so" in log.results[0].text


@pytest.mark.parametrize(
    ("name", "uri", "shown"),
    [
        ("my ops #1?%.so", "my%20ops%20%231%3F%25.so", "my ops #1?%.so"),
        ("größe.so", "gr%C3%B6%C3%9Fe.so", "größe.so"),
        (os.fsdecode(b"\xff\n.so"), "%FF%0A.so", r"\\xff\\x0a.so"),
        ("[see](x){0}.so", "%5Bsee%5D%28x%29%7B0%7D.so", r"\[see\](x){{0}}.so"),
        ("a:b!/c.so", "a%3Ab%21/c.so", "a:b!/c.so"),
    ],
)
def test_odd_names(warden, name, uri, shown):
    warden.write(name, LIBRARY)
    (result,) = log_of(warden, 1, name).results
    assert result.uri == uri
    assert result.text.startswith(f"Unknown module in {shown}: ")


def test_absolute_paths_and_links(warden):
    inside = warden.write("lib/op.so", LIBRARY)
    (warden.folder / "link.so").symlink_to("lib/op.so")
    for name in (inside, "link.so", f"../{warden.folder.name}/lib/op.so"):
        assert log_of(warden, 1, name).places == [("unknown", "lib/op.so")]
    assert log_of(warden, 1, GOOD).places == [("unknown", GOOD.as_uri())]


def test_standard_input_is_located_at_the_baseline(warden):
    with warden.write("ops.tar", tar({"op.so": LIBRARY})).open() as archive:
        command = [PROGRAM, "verify", "-", "--baseline", warden.baseline, "--sarif"]
        result = warden.finish(warden.start([*command, "-"], stdin=archive))
        warden.finish(warden.start([*command, "ops.tar"], stdin=archive)).refused(2, "overwrite")
    assert Log(result.out).places == [("unknown", "train.baseline")]


def test_a_finding_in_a_registry_keeps_its_identity_under_a_new_tag(warden):
    skopeo = need(shutil.which("skopeo"), "skopeo")
    rebuilt = b"longer " + LIBRARY
    other = (FIXTURES / "sm_90.cubin").read_bytes()
    results = []
    with Registry(warden.folder) as registry:
        settings = f'[[registry]]\nlocation = "{registry.address}"\ninsecure = true\n'
        warden.write(".config/containers/registries.conf", settings)
        warden.env["HOME"] = str(warden.folder)
        for tag, content in enumerate([LIBRARY, rebuilt, other]):
            warden.write_tree(f"image{tag}", oci_layout([{"op.so": content}]))
            reference = f"docker://{registry.address}/train:{tag}"
            warden.plain([skopeo, "copy", f"oci:image{tag}", reference]).succeeded()
            (result,) = log_of(warden, 1, reference).results
            assert result.uri == "train.baseline" and f"{reference}!/op.so" in result.text
            results.append(result)
        missing = log_of(warden, 2, f"docker://{registry.address}/train:absent")
    first, same, different = results
    assert (first.fingerprint, first.line) == (same.fingerprint, same.line)
    assert first.fingerprint != different.fingerprint and first.line != different.line
    assert (missing.places, missing.successful) == ([("uncovered", "train.baseline")], False)


def test_what_could_not_be_read_is_a_result_and_fails_the_run(warden):
    warden.write_tree("dist", {"bad.whl": b"not a wheel", "op.so": LIBRARY})
    log = log_of(warden, 2, "dist")
    assert log.places == [("uncovered", "dist/bad.whl"), ("unknown", "dist/op.so")]
    assert not log.successful
    assert log.notifications == [log.results[0].text]
    assert log.results[0].text.startswith("Not checked: dist/bad.whl: ")


def test_a_report_that_is_cut_says_so(warden):
    warden.write("many.so", LIBRARY * 5001)
    log = log_of(warden, 1, "many.so")
    assert log.places == [("omitted", "train.baseline"), *[("unknown", "many.so")] * 4999]
    assert "2 of 5001 results are left out" in log.results[0].text


def test_a_skipped_path_is_named_but_is_no_result(warden):
    os.mkfifo(warden.write_tree("lib", {"model.fatbin": MODEL.read_bytes()}) / "pipe")
    log = log_of(warden, 0, "lib")
    assert (log.results, log.successful) == ([], True)
    assert log.notifications[0].startswith("Skipped: lib/pipe: ")


@pytest.mark.parametrize(
    "arguments",
    [[MODEL, "--baseline", GOOD], [MODEL, "--trust", "absent.pub"], ["absent.whl"], []],
    ids=["baseline", "key", "path", "nothing"],
)
def test_an_early_failure_replaces_a_clean_report(warden, arguments):
    log_of(warden, 0, MODEL)
    result = verify(warden, *arguments)
    result.refused(2)
    log = Log(warden.report.read_text())
    assert [r.rule for r in log.results] == ["failed"] and not log.successful
    assert result.summary.removeprefix("cuwarden: ") in log.results[0].text
    assert verify(warden, *arguments, to="-").out == warden.report.read_text()


def test_a_run_that_is_killed_leaves_no_clean_report(warden):
    log_of(warden, 0, MODEL)
    clean = warden.report.read_text()
    waiting = warden.start(
        [PROGRAM, "verify", "-", "--baseline", "train.baseline", "--sarif", "out.sarif"]
    )
    try:
        eventually(lambda: warden.report.read_text() != clean, "the report to be replaced")
    finally:
        waiting.kill()
        warden.finish(waiting)
    log = Log(warden.report.read_text())
    assert (log.places, log.successful) == ([("failed", "train.baseline")], False)


def test_an_unwritable_file_is_refused_before_the_scan(warden):
    verify(warden, GOOD, to="absent/out.sarif").refused(2, "cannot write absent/out.sarif")
    verify(warden, GOOD, to=".").refused(2, "not a regular file")
    verify(warden, GOOD, to="").refused(2, "needs the name of a file")
    verify(warden, GOOD, to="/dev/stderr").refused(2, "standard error")

    log_of(warden, 0, MODEL)
    warden.prefix = ["prlimit", "--fsize=100"]
    verify(warden, GOOD).refused(2, "cannot write out.sarif", "too large")
    assert os.listdir(warden.folder) == ["train.baseline"]


def test_no_input_is_overwritten(warden):
    warden("baseline", "keygen", "key.pem").succeeded()
    warden("baseline", "sign", "train.baseline", "--key", "key.pem").succeeded()
    warden.write_tree(".", {"op.so": LIBRARY, "lib/inner.so": LIBRARY, "log": "{}\n"})
    (warden.folder / "link").symlink_to("train.baseline")
    (warden.folder / "hard").hardlink_to(warden.folder / "op.so")

    def contents():
        return {file: file.read_bytes() for file in warden.folder.rglob("*") if file.is_file()}

    before = contents()
    inputs = ["op.so", "lib", "absent.so", "--trust", "key.pub"]
    own = ["train.baseline", "train.baseline.sig", "key.pub", "link", "hard", "absent.so"]
    for name in [*own, "lib/../op.so", "lib/inner.so"]:
        verify(warden, *inputs, to=name).refused(2, "would overwrite")
    verify(warden, "--events", "log", to="log").refused(2, "would overwrite the input log")
    assert contents() == before


def test_the_report_may_lie_in_the_scanned_folder(warden):
    warden.write("op.so", LIBRARY)
    for _ in range(2):
        assert log_of(warden, 1, ".").places == [("unknown", "op.so")]


def test_a_replay_is_located_at_the_baseline(warden, real):
    events = real.trust(MODEL, GOOD).run(loading(MODEL, GOOD)).events
    lines = "".join(json.dumps(event) + "\n" for event in events)
    warden.write("log", lines)
    assert log_of(warden, 0, "--events", "log").results == []
    warden.scan(MODEL).succeeded()
    log = log_of(warden, 1, "--events", "log")
    assert (log.places, log.successful) == ([("unknown", "train.baseline")], True)
    assert digest_of(GOOD) in log.results[0].text and "Loaded by: /" in log.results[0].text

    warden.write("log", lines + "cut short\n")
    log = log_of(warden, 2, "--events", "log")
    assert [r.rule for r in log.results] == ["failed", "unknown"] and not log.successful
