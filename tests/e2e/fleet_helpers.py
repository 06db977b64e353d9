"""What the tests of the fleet's commands share."""

import re

from browser import Page
from harness import (
    GOOD,
    ROOT,
    Warden,
    loading,
)
from test_report import ATTRIBUTES, TAGS

DEMO = ROOT / "demo/modules"
MODEL, PTX = DEMO / "model.fatbin", DEMO / "scanner-style.ptx"
TAMPERED = DEMO / "model-tampered.fatbin"


def runs(fleet, name, *files, trusted=GOOD, flags=()):
    """A node without an agent, on which `run` has loaded the files. It has sent its findings."""
    (fleet.warden.folder / name).mkdir()
    node = Warden(fleet.warden.folder / name, fleet.warden.driver).trust(trusted)
    for file in files:
        node.run(loading(file)).succeeded()
    if files:
        fleet.send(node.state, name, *flags).succeeded()
    return node


def grow_old(fleet, days):
    columns = fleet.sql("""SELECT table_name, column_name FROM information_schema.columns
        WHERE table_schema = 'cuwarden'
        AND column_name IN ('first_seen', 'last_seen', 'day', 'oldest_load')""")
    for table, column in (line.split("|") for line in columns.split()):
        fleet.sql(f"UPDATE cuwarden.{table} SET {column} = {column} - interval '{days} days'")


def open_report(fleet, *flags):
    fleet("report", "-o", "report.html", *flags).succeeded()
    page = Page(fleet.warden.folder / "report.html")
    assert {tag for tag, _ in page.elements} <= TAGS
    assert {name for _, values in page.elements for name in values} <= ATTRIBUTES | {"style"}
    assert all(re.fullmatch(r"flex-grow: \d+", style) for style in page.values_of("style"))
    assert set(page.values_of("href")) == {"#" + name for name in page.values_of("id")}
    return page
