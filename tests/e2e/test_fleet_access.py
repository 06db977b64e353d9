"""The fleet's schema, its roles, and what a node cannot do."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import FOREIGN, GOOD, PROGRAM, digest_of, loading
from postgres import PASSWORD, Fleet, program
from servers import free_address
from tls_postgres import TlsPostgreSQL

OTHER_KEY = "'\\x" + "ab" * 32 + "'"


@pytest.fixture
def victim(fleet, nodes):
    """The fleet has its alert, evidence and inventory."""
    node = nodes("victim").start("--default-workload", "train")
    node.run(loading(FOREIGN, GOOD)).succeeded()
    node.stop()
    fleet.send(node.state, node.name).succeeded()
    return node


def tables(fleet):
    return fleet.sql("""SELECT relname FROM pg_class
        WHERE relnamespace = 'cuwarden'::regnamespace AND relkind IN ('r', 'v')""").split()


def contents(fleet):
    each = " UNION ALL ".join(f"SELECT '{t}' || t::text FROM cuwarden.{t} t" for t in tables(fleet))
    return set(fleet.sql(each).split("\n"))


def refusal(fleet, sql, login):
    return fleet.postgres.psql(sql, login, fleet.name).stderr


def as_intruder(fleet, function, *arguments):
    """Another node's key, under the victim's name."""
    words = ", ".join([OTHER_KEY, "'victim'", "revision", *arguments])
    return f"SELECT cuwarden.{function}({words}) FROM cuwarden.node_join({OTHER_KEY}, 'victim')"


def test_no_role_writes_to_a_table_and_a_node_reads_none(fleet, victim):
    names = tables(fleet)
    assert len(names) > 10
    for table in names:
        assert "permission denied" in refusal(fleet, f"TABLE cuwarden.{table}", "node")
        for login in "node", "reader", "oncall":
            rights = "INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER"
            has = f"SELECT has_table_privilege('{login}', 'cuwarden.{table}', '{rights}')"
            assert fleet.sql(has) == "f"
    for login, prefix in ("node", "node_"), ("reader", "none"), ("oncall", "responder_"):
        allowed = fleet.sql(f"""SELECT proname FROM pg_proc
            WHERE pronamespace = 'cuwarden'::regnamespace
            AND has_function_privilege('{login}', oid, 'EXECUTE')""").split()
        assert [name for name in allowed if not name.startswith(prefix)] == ["schema_version"]

    for command in ["alerts"], ["inventory"], ["explain", 1], ["report"], ["nodes"]:
        fleet(*command, login="node").refused(2, "role cuwarden_reader")
    for command in ["alerts", "ack", 1], ["prune"], ["retire", "victim"]:
        fleet(*command, login="reader").refused(2, "role cuwarden_responder")
    fleet("send", "--once", "--state", victim.state).refused(2, "role cuwarden_node")
    fleet("init").refused(2, "the database's owner")


def test_a_node_can_neither_read_nor_change_the_records_of_another(fleet, victim):
    before = contents(fleet)
    (alert,) = fleet.alerts()
    digest = f"'\\x{digest_of(FOREIGN)[7:]}'"
    own_key = f"'\\x{(victim.state / 'node.key').read_text().strip()}'"
    for query in (
        "SELECT * FROM cuwarden.node_alert_counts({}, 'victim')",
        "SELECT * FROM cuwarden.node_owner_stamps({}, 'victim')",
        "SELECT * FROM cuwarden.node_offer_evidence({}, 'victim', "
        f"ARRAY[{digest}::bytea], ARRAY[1::bigint])",
    ):
        assert fleet.sql(query.format(own_key), "node")
        fleet.sql(as_intruder(fleet, "node_set_running", """'{"running": []}'"""), "node")
        assert not fleet.sql(query.format(OTHER_KEY), "node")

    # It knows the victim's fingerprint and numbers, and claims that all is harmless and closed.
    started = int(fleet.sql("SELECT started FROM cuwarden.node_alerts"))
    forged = {
        **alert,
        **dict.fromkeys(["modules", "processes", "hosts", "baselines", "days"], []),
        **{"likeness": alert["fingerprint"], "number": 1, "started": started, "path": ""},
        **{"is_blind_spot": False, "acknowledged_at": alert["last_seen"], "reason": "harmless"},
    }
    for number, claims in enumerate([{"count": -5}, {"count": 0}, {"is_low": True}]):
        text = json.dumps({**forged, "is_low": False, "number": number + 1, "changed": 1, **claims})
        said = refusal(fleet, as_intruder(fleet, "node_add_alert", f"'{text}'"), "node")
        assert ("at least one finding" in said) if "count" in claims else not said
    beat = {"has_agent": True, "blindness": "", "dropped_alerts": 0, "inventory_losses": ""}
    fleet.sql(as_intruder(fleet, "node_heartbeat", f"'{json.dumps(beat)}'"), "node")
    fleet.sql(as_intruder(fleet, "node_add_evidence", digest, "'forged'"), "node")
    assert before <= contents(fleet)
    assert fleet.alerts() == [alert]
    assert "blind" in [node["condition"] for node in fleet.lines("nodes")]


def test_what_one_node_sends_cannot_break_the_view_of_all(fleet, victim):
    (alert,) = fleet.alerts()
    module = {"count": 2**63 - 1, "time": "-infinity", "path": "", "baseline": "00", "process": ""}
    forged = {
        **alert,
        **{"likeness": alert["fingerprint"], "started": 1, "path": "", "is_low": False},
        **{"is_blind_spot": False, "count": 2**63 - 1, "first_seen": "-infinity"},
        **{"last_seen": "infinity", "hosts": [], "baselines": [], "days": []},
        "modules": [{**module, "digest": "00" * 32, "facts": "[not JSON"}],
        "processes": [{"key": "", "facts": "{}"}],
    }
    for number in 1, 2:
        text = json.dumps({**forged, "number": number, "changed": 1})
        fleet.sql(as_intruder(fleet, "node_add_alert", f"'{text}'"), "node")
    beat = {"has_agent": True, "blindness": "", "dropped_alerts": 0, "inventory_losses": ""}
    text = json.dumps({**beat, "status": "[not JSON"})
    fleet.sql(as_intruder(fleet, "node_heartbeat", f"'{text}'"), "node")

    (read,) = fleet.alerts()
    assert read["modules"][0] == alert["modules"][0] and "damaged" in read["modules"][1]["reason"]
    assert "search_nonce" in fleet("explain", 1).succeeded().out
    assert "search_nonce" in fleet("report").succeeded().out
    assert len(fleet.lines("nodes")) == 2

    add = as_intruder(fleet, "node_add_evidence", "'\\x" + "00" * 32 + "'", "'other bytes'")
    assert "evidence_has_its_digest" in refusal(fleet, add, "node")


def test_init_can_be_repeated_and_a_later_schema_is_refused(real, postgres):
    real.trust(GOOD).run(loading(FOREIGN)).succeeded()
    with Fleet(real, postgres) as fleet:
        fleet("alerts", login="admin").refused(2, "cuwarden fleet init")
        with ThreadPoolExecutor() as pool:
            said = [
                r.succeeded().err for r in pool.map(lambda _: fleet("init", login="admin"), "abc")
            ]
        assert sum("now has schema 1" in text for text in said) == 1
        fleet.init("--keep-days", 7).send(real.state, "a").succeeded()
        before = contents(fleet)
        assert "7 days" in fleet("init", login="admin").succeeded().summary
        assert contents(fleet) == before

        sender = fleet.start_sender(real.state, "a")
        assert "sending" in sender.stderr.readline()
        fleet.sql("UPDATE cuwarden.settings SET version = 2")
        real.run(loading(FOREIGN)).succeeded()
        assert "has schema 2" in sender.stderr.readline()
        assert fleet.sql("SELECT count FROM cuwarden.alerts") == "1"
        for command in ["init"], ["alerts"], ["nodes"], ["prune"], ["inventory"]:
            fleet(*command, login="admin").refused(2, "has schema 2", "upgrade cuwarden")
        fleet.send(real.state, "a").refused(2, "has schema 2")


def test_a_password_is_never_shown(fleet, victim):
    url = fleet.url("oncall")
    for command in ["explain", 1], ["report"], ["alerts"]:
        result = fleet(*command, "--database", url, login="nobody")
        assert result.status in (0, 1) and PASSWORD not in result.out + result.err
    assert "alerts ack 1 --note NOTE --database URL" in fleet("explain", 1, "--database", url).out
    plain = url.replace(f":{PASSWORD}", "")
    assert f"--database {plain}\n" in fleet("explain", 1, "--database", plain).out
    for wrong, cause in (
        (url.replace(PASSWORD, PASSWORD + "%zz"), "%25"),
        (url.replace(PASSWORD, PASSWORD + "x"), "authentication failed"),
        (url.replace(fleet.door.address, free_address()), "Connection refused"),
    ):
        result = fleet("alerts", "--database", wrong)
        result.refused(2, cause)
        assert PASSWORD not in result.err


def test_tls_with_a_checked_certificate(real, tmp_path):
    real.trust(GOOD).run(loading(FOREIGN)).succeeded()
    with TlsPostgreSQL(tmp_path) as postgres, Fleet(real, postgres) as fleet:
        url = fleet.init().url("node") + "?sslmode=verify-full&sslrootcert={}"
        wrong = url.format(postgres.make_certificate("stranger"))
        fleet.send(real.state, "a", "--database", wrong).refused(2, "certificate")
        fleet.send(real.state, "a", "--database", url.format(postgres.ca_file)).succeeded()
        assert len(fleet.alerts()) == 1


def test_a_dump_restores_whole(fleet, victim):
    dump = [program("pg_dump"), fleet.postgres.url("admin", fleet.name)]
    with Fleet(fleet.warden, fleet.postgres) as copy:
        copy.sql(subprocess.check_output(dump, env={}, text=True))
        copy.send(victim.state, "victim").succeeded()
        assert copy.alerts() == fleet.alerts()


def test_cuwarden_itself_needs_no_libpq(cuwarden):
    alone = shutil.copy(PROGRAM, cuwarden.folder)
    assert "--once" in cuwarden.plain([alone, "fleet", "send", "--help"]).succeeded().out
    cuwarden.plain([alone, "fleet", "alerts"]).refused(2, f"{cuwarden.folder}/cuwarden-fleet")
    assert b"PQconnectdbParams" not in PROGRAM.read_bytes()
