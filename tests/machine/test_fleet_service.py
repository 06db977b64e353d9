"""The sender's unit under systemd. Its database runs outside the machine, on loopback."""

import pytest
from harness import FOREIGN, TIMEOUT, Warden, digest_of
from node import CONFIG
from postgres import PASSWORD, Fleet
from runtimes import eventually

SETTINGS = "/etc/cuwarden/fleet.env"
AS_SENDER = "setpriv --reuid cuwarden-fleet --regid cuwarden-fleet --clear-groups"
CARD = "$(ls /sys/class/net | grep ^en)"
ADD_LIBPQ = """
    for file in /mnt/libpq/*; do
      [ -e /usr/lib/x86_64-linux-gnu/${file##*/} ] || cp $file /usr/local/lib
    done
    ldconfig"""


@pytest.fixture
def fleet(node, database, tmp_path):
    """The node can reach it, and is left as it was found."""
    node.run(f"ip address add 10.0.0.15/24 dev {CARD}; ip link set {CARD} up")
    with Fleet(Warden(tmp_path), database) as made:
        yield made.init()
    node.run(f"ip link set {CARD} down; ip address flush dev {CARD}")
    node.write(CONFIG, node.shipped_config)
    node.run("[ -e /usr/bin/cuwarden ] || dpkg -i /mnt/cuwarden_*.deb; systemctl restart cuwarden")
    assert node.attempt(f"{AS_SENDER} ls /var/lib/cuwarden").status != 0


def show(node, name):
    return node.run(f"systemctl show -P {name} cuwarden-fleet").strip()


def test_the_sender_from_its_setup_to_the_packages_removal(node, fleet):
    def finding_arrives():
        def count(alerts):
            return sum(alert["count"] for alert in alerts if alert["kind"] == "unknown")

        # Other tests may have left some.
        before = count(node.ask_agent("alerts --all"))
        node.run("/opt/job/waiting /opt/job/foreign")
        eventually(lambda: count(fleet.alerts("--all")) > before, "the finding", TIMEOUT, pause=0.5)

    # The package was installed without what it only recommends.
    assert (
        "libpq.so.5"
        in node.attempt("cuwarden fleet nodes --database postgresql://10.0.0.1:443").err
    )
    node.run(ADD_LIBPQ)
    assert node.attempt(f"{AS_SENDER} ls /var/lib/cuwarden").status != 0

    # A gap that another test has left open would rightly make the node blind.
    for alert in node.ask_agent("alerts"):
        node.run(f"cuwarden alerts ack {alert['id']}")

    # As docs/install.md says.
    node.write(
        CONFIG, node.shipped_config + "default_workload: train\nstate_group: cuwarden-fleet\n"
    )
    node.write("/etc/cuwarden/fleet-ca.crt", fleet.postgres.ca_file.read_text())
    login = f"PGHOST=10.0.0.1\nPGPORT=443\nPGDATABASE={fleet.name}\nPGUSER=node\n"
    login += f"PGPASSWORD='{PASSWORD}'\nCUWARDEN_SEND_OPTIONS=--node rack-1 --command-lines\n"
    node.run(f"cat >>{SETTINGS}", login)
    node.run("/usr/libexec/cuwarden/hand-over; systemctl enable --now cuwarden-fleet")
    finding_arrives()
    evidence = "SELECT 'sha256:' || encode(digest, 'hex') FROM cuwarden.evidence"
    eventually(lambda: digest_of(FOREIGN) in fleet.sql(evidence), "the evidence")
    eventually(lambda: fleet("nodes").summary.endswith(": 1 ok"), "the node's status")
    assert list(fleet.nodes()) == ["rack-1"]

    first = show(node, "MainPID")
    lines = node.run(f"cat /proc/{first}/status").splitlines()
    status = {name: value.split() for name, value in (line.split(":", 1) for line in lines)}
    assert set(status["Uid"]) == {node.run("id -u cuwarden-fleet").strip()} != {"0"}
    assert int(status["CapBnd"][0], 16) == 0 and status["Seccomp"] == ["2"]
    look = f"cat {SETTINGS} /proc/{first}/{{environ,cmdline}}; systemctl show cuwarden-fleet"
    seen = node.attempt(f"setpriv --reuid alice --regid alice --clear-groups bash -c '{look}'")
    assert "rack-1" in seen.out and PASSWORD not in seen.out

    # With StateDirectory in the agent's unit, systemd would close the folder here.
    node.run(f"systemctl reload cuwarden; {AS_SENDER} cat /var/lib/cuwarden/node.key")
    node.run("dpkg -i /mnt/cuwarden_*.deb")
    assert show(node, "MainPID") not in (first, "0")
    finding_arrives()
    said = node.run("journalctl -u cuwarden-fleet -o cat")
    assert "Permission denied" not in said and show(node, "NRestarts") == "0", said

    node.run("dpkg -r cuwarden")
    assert show(node, "ActiveState") == "inactive"
    assert "cuwarden-fleet" not in node.run(
        "ls /etc/systemd/system/multi-user.target.wants || true"
    )
