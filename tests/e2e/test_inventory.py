"""Who has loaded what on a node."""

import contextlib
import sqlite3

from harness import FIXTURES, GOOD, PROGRAM, ROOT, digest_of, holding, loading
from runtimes import IMAGE, LayeredPodman, eventually

MODEL = ROOT / "demo/modules/model.fatbin"
OWN = FIXTURES / "sm_35.cubin"


def owners(agent, count, *flags):
    def listed():
        found = {entry["owner"]: entry for entry in agent.inventory(*flags)}
        return len(found) == count and found

    return eventually(listed, f"{count} owners")


def test_owners_modules_and_running_processes_survive_a_restart(agent, driver):
    stock = agent.allow("stock", MODEL)
    config = {"shared": ["stock"], "rules": [{"cgroup": "/*/team", "workload": "train"}]}
    agent.start(config=config)
    layer = agent.warden.write_tree("layer", {"op.so": OWN.read_bytes()})
    with LayeredPodman(agent.cgroup, driver, layer) as podman:
        container = podman.start(holding(MODEL, "/op.so"))
        pid = agent.wait_for(2)[0]["process"]["pid"]
        agent.run(loading(MODEL, GOOD), group="team").succeeded()
        agent.wait_for(4)
        agent.stop()
        agent.start(config=config)

        contained = f"user root, container {container.name}, image {IMAGE}"
        summary = owners(agent, 2)
        counts = {
            name: [entry[key] for key in ("modules", "stock", "listed", "unlisted", "running")]
            for name, entry in summary.items()
        }
        assert counts == {contained: [2, 1, 0, 1, [pid]], "user root": [2, 1, 1, 0, []]}
        assert summary[contained]["not_stock"] == [
            {"status": "unlisted", "path": "/op.so", "provenance": "image", "modules": 1}
        ]
        assert summary[contained]["baseline_command"] == (
            f"cuwarden scan docker://{IMAGE} --workload NAME -o NAME.baseline --append "
            f"--without {stock}"
        )
        text = agent.ask("inventory").succeeded().out
        assert "2: 1 stock, 1 unlisted" in text and "1 from /op.so, part of the container" in text

        start = digest_of(MODEL)[7:19]
        assert len(agent.ask("inventory", "--digest", start).out.splitlines()) == 1 + 2
        assert set(owners(agent, 1, "--digest", digest_of(GOOD))) == {"user root"}
        # What still runs counts, however long ago it loaded.
        assert set(owners(agent, 1, "--since", "2999-01-01")) == {contained}
        container.finish().succeeded()
    assert owners(agent, 2, "--digest", start)[contained]["running"] == []
    assert agent.inventory("--since", "2999-01-01") == []

    first = owners(agent, 1, "--digest", digest_of(GOOD))["user root"]
    agent.run(loading(GOOD), group="team").succeeded()
    agent.stop()
    (again,) = agent.inventory("--digest", digest_of(GOOD))
    assert again["first_seen"] == first["first_seen"] <= first["last_seen"] < again["last_seen"]


def test_the_suggested_command_makes_the_owners_baseline(agent):
    agent.without_baselines().start().run(holding(MODEL, OWN)).succeeded()
    agent.stop()
    (owner,) = agent.inventory()
    agent.warden.plain(["sh", "-c", f"{PROGRAM.parent}/{owner['baseline_command']}"]).succeeded()
    agent.warden("verify", MODEL, OWN, "--baseline", "NAME.baseline").succeeded()


def test_a_locked_or_damaged_inventory_holds_up_no_decision(agent):
    file = agent.state / "inventory.db"
    agent.start("--default-workload", "train", "--enforce")
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        process = agent.spawn(holding(OWN))
        assert agent.wait_for(1)[0]["action"] == "killed"
        agent.warden.finish(process)
        agent.wait_for_notice("agent", "inventory_failed")
    assert owners(agent, 1)["user root"]["unlisted"] == 1
    agent.stop()

    file.write_bytes(b"damaged" * 1000)
    agent.ask("inventory").refused(2, "inventory.db", "damaged")
    agent.start("--default-workload", "train").wait_for_notice("agent", "inventory_set_aside")
    assert agent.verdict_on(GOOD) == "known" and owners(agent, 1)["user root"]["listed"] == 1


def test_mistakes_do_not_read_as_an_empty_inventory(agent):
    agent.ask("inventory").refused(2, "no agent has kept an inventory")
    agent.start()
    agent.ask("inventory", "--digest", "xyz").refused(2, "--digest")
    agent.ask("inventory", "--since", "yesterday").refused(2, "--since")
    assert "0 owners" in agent.ask("inventory", "--digest", "abcd").succeeded().summary
