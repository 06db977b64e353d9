"""The page in a real browser, and hostile text in every output."""

import json
import os
import re

from browser import Page
from formats import flip_bit
from harness import BUILD, FIXTURES, FOREIGN, GOOD, PROGRAM, ROOT, python

DEMO = ROOT / "demo/modules"
TAGS = {
    *("html", "head", "meta", "title", "style", "body", "div", "section", "h1", "h2", "h3", "h4"),
    *("p", "b", "i", "a", "span", "code", "ul", "li", "dl", "dt", "dd", "details", "summary"),
    *("table", "tbody", "tr", "th", "td", "figure", "figcaption"),
}
ATTRIBUTES = {"lang", "charset", "http-equiv", "content", "name", "class", "id", "href", "title"}
HOSTILE = (
    b"\x1b[2J\nforged line\r<img src=x onerror=alert(1)>\"' $(touch owned)\\\xff\xe2\x80\xae&lt;"
)
SHOWN = (
    "\\x1b[2J\\x0aforged line\\x0d<img src=x onerror=alert(1)>\"' $(touch owned)\\"
    "\ufffd\\xe2\\x80\\xae&lt;"
)


def open_report(warden):
    file = warden.folder / "report.html"
    warden("report", "-o", file).succeeded()
    assert file.stat().st_mode & 0o077 == 0
    page = Page(file)
    assert {tag for tag, _ in page.elements} <= TAGS
    assert {name for _, values in page.elements for name in values} <= ATTRIBUTES
    assert set(page.values_of("href")) == {"#" + name for name in page.values_of("id")}
    assert not re.search(r"url\(|@import", page.text)
    return page


def test_the_page(real):
    modules = DEMO / "model-tampered.fatbin", FOREIGN, DEMO / "scanner-style.ptx"
    workload = python("for name in sys.argv[2:]: load(read(name))", "--token=hunter2", *modules)
    real.trust(DEMO / "model.fatbin").run(workload).succeeded()
    real.run([BUILD / "tests/launcher-static", "true"])
    real("alerts", "ack", 3, "--by", "oncall", "--note", "a drill").succeeded()

    page = open_report(real)
    assert "3 alerts need a decision" in page.texts
    assert page.values_of("id") == ["alert-2", "alert-1", "alert-4", "alert-3"]
    gaps = page.text[page.text.index("Coverage gaps") : page.text.index("\nAlerts\n")]
    assert "Alert 4\n, uncovered, 1 time" in gaps
    squares = [
        (values["class"], values["title"]) for _, values in page.elements if "title" in values
    ]
    assert [(style, name.partition("(")[0]) for style, name in squares] == [
        ("mining", "search_nonce"),
        ("changed", "update_weights"),
        ("added", "scan_memory"),
    ]
    assert "2 kernels with the same code" in page.texts and "a drill" in page.text
    assert "hunter2" in real("explain", 1).out and "hunter2" not in page.text

    filtered = real("report", "--severity", "critical").succeeded().out
    assert "1 alert needs" in filtered and "Only alerts with severity critical" in filtered


def test_an_empty_report_claims_no_coverage(real):
    page = real.trust(GOOD)("report").succeeded().out
    assert "No alert is open" in page and "was not watching" in page
    real("report", "-o", real.baseline).refused(2, "not replaced")
    real("report", "-o", "absent/page.html").refused(2, "cannot write")


def test_hostile_text_stays_plain(real):
    text = os.fsdecode(HOSTILE)
    # Real compilers refuse such names, so one takes the place of a name that is as long.
    ptx = (DEMO / "scanner-style.ptx").read_text()
    cubin = (FIXTURES / "sm_90.cubin").read_bytes()
    kernel = b'\x1b\n<"\xff'
    trusted = real.write(f"{text}/old", cubin.replace(b"scale", kernel))
    changed = real.write(f"{text}/new", flip_bit(cubin, ".text.scale").replace(b"scale", kernel))
    claims = real.write("claims", ptx.replace("V13", "V\x1b[2J<hr>"))
    real.baseline = real.folder / f"{text}.baseline"
    real.scan(trusted, "--release", text).succeeded()
    workload = python(
        "load(os.fsencode(sys.argv[2]), 'cuModuleLoad'); load(read(sys.argv[3]))",
        *(text, changed, claims),
    )
    outputs = [real.run(workload).succeeded().err]
    real("alerts", "ack", 2, "--by", text, "--note", text).succeeded()
    commands = [["alerts", "--all"], ["explain", 1], ["explain", 2], ["explain", changed]]

    # Each output is decoded strictly as UTF-8 on its way here.
    outputs += [real(*command).out for command in commands]
    for output in outputs:
        assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]|^forged", output, re.MULTILINE)
        assert "\\x1b[2J\\x0aforged line\\x0d<img" in output
    assert 'changed    \\x1b\\x0a<"\ufffd\n' in outputs[2]
    assert "CUDA \\x1b[2J<hr>" in outputs[3]

    for command in commands:
        lines = real(*command, "--json").out.removesuffix("\n").split("\n")
        assert all(isinstance(json.loads(line), dict) and "\x1b" not in line for line in lines)
    explanation = real.explain(1)[1]
    assert explanation["baseline"]["release"] == HOSTILE.decode(errors="replace")
    assert explanation["nearest"]["changed"] == [kernel.decode(errors="replace")]

    page = open_report(real)
    assert f"release {SHOWN})" in page.text and f"acknowledged by {SHOWN}" in page.text
    assert '\\x1b\\x0a<"\ufffd' in page.values_of("title")

    # A suggested command gets the names back exactly, and runs nothing else.
    (verify,) = [step["command"] for step in explanation["next"] if "verify" in step["command"]]
    result = real.plain(["bash", "-c", f"{PROGRAM.parent}/{verify}"])
    assert "1 modified" in result.summary
    assert not (real.folder / "owned").exists()
