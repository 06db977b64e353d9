"""A real PostgreSQL and PgBouncer on loopback, and a fleet in them."""

import os
import secrets
import signal
import socket
import subprocess

from harness import INPUTS, PROGRAM, TIMEOUT, json_lines, need
from servers import Server

PASSWORD = "correct-horse"
# The logins of a fleet, with their roles.
LOGINS = {"node": "cuwarden_node", "reader": "cuwarden_reader", "oncall": "cuwarden_responder"}
# Both servers refuse root. Under another name, root can still read the test inputs.
AS_USER = ["/usr/bin/unshare", "--map-user=65534", "--map-group=65534"] * (os.geteuid() == 0)


def program(name):
    return need(INPUTS / "postgres/usr/lib/postgresql/15/bin" / name, "PostgreSQL")


def without_libpq_settings(env):
    """Nothing may lead a test to another server than its own."""
    return {name: value for name, value in env.items() if not name.startswith("PG")}


class Listener(Server):
    @property
    def port(self):
        return int(self.address.split(":")[1])

    def url(self, login, database):
        return f"postgresql://{login}:{PASSWORD}@{self.address}/{database}"


class PostgreSQL(Listener):
    def __init__(self, folder, **settings):
        super().__init__(folder)
        self.data = self.folder / "data"
        self.settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        options = [
            "-U",
            "postgres",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        password = self.write("password", PASSWORD)
        command = [*AS_USER, program("initdb"), *options, "--pwfile", password, self.data]
        subprocess.run(command, env={}, check=True, stdout=subprocess.DEVNULL)

    def command(self):
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [*AS_USER, program("postgres"), "-D", self.data, "-p", self.port, *settings]

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
        return self.psql("SELECT 1").returncode == 0

    def stop(self):
        """As a crash does: transactions are cut off, and the next start recovers."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(TIMEOUT)

    def psql_line(self, login, database):
        return [program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.url(login, database)]

    def psql(self, sql, login="postgres", database="postgres"):
        command = self.psql_line(login, database)
        return subprocess.run(command, input=sql, env={}, capture_output=True, encoding="utf-8")

    def sql(self, sql, login="postgres", database="postgres"):
        result = self.psql(sql, login, database)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()


class PgBouncer(Listener):
    """Each transaction may get another of a few connections."""

    def __init__(self, folder, postgres, pool_size=2):
        super().__init__(folder)
        logins = "".join(f'"{login}" "{PASSWORD}"\n' for login in [*LOGINS, "admin"])
        self.config = f"""[databases]
* = host=127.0.0.1 port={postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {self.write("logins", logins)}
pool_mode = transaction
default_pool_size = {pool_size}
max_client_conn = 6000
server_login_retry = 1
"""

    def command(self):
        pgbouncer = need(INPUTS / "postgres/usr/sbin/pgbouncer", "PgBouncer")
        return [*AS_USER, pgbouncer, self.write("pgbouncer.ini", self.config)]

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Fleet:
    """A new database of `postgres`, reached through `door`. Its owner is no superuser."""

    def __init__(self, warden, postgres, door=None):
        self.warden, self.postgres, self.door = warden, postgres, door or postgres
        self.name = "fleet_" + secrets.token_hex(4)
        self.senders = []
        if not postgres.sql("SELECT to_regrole('admin')"):
            postgres.sql(f"CREATE ROLE admin LOGIN CREATEROLE PASSWORD '{PASSWORD}'")
        postgres.sql(f"CREATE DATABASE {self.name} OWNER admin")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for sender in self.senders:
            sender.kill()
            sender.communicate()

    def init(self, *flags):
        self("init", *flags, login="admin").succeeded()
        for login, role in LOGINS.items():
            if not self.sql(f"SELECT to_regrole('{login}')"):
                self.sql(f"CREATE ROLE {login} LOGIN PASSWORD '{PASSWORD}' IN ROLE {role}")
        return self

    def url(self, login):
        return self.door.url(login, self.name)

    def env(self, login):
        return without_libpq_settings(self.warden.env) | {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(self.door.port),
            "PGDATABASE": self.name,
            "PGUSER": login,
            "PGPASSWORD": PASSWORD,
            "XDG_CACHE_HOME": str(self.warden.folder / "cache"),
        }

    def sql(self, sql, login="admin"):
        return self.postgres.sql(sql, login, self.name)

    def __call__(self, *arguments, login="oncall", **options):
        return self.warden("fleet", *arguments, env=self.env(login), **options)

    def send(self, state, node, *flags):
        return self("send", "--once", "--state", state, "--node", node, *flags, login="node")

    def start_sender(self, state, node, *flags):
        command = [PROGRAM, "fleet", "send", "--state", state, "--node", node, *flags]
        self.senders.append(self.warden.start(command, env=self.env("node")))
        return self.senders[-1]

    def lines(self, *arguments):
        result = self(*arguments, "--json", login="reader")
        assert result.status in (0, 1), result.err
        return json_lines(result.out)

    def alerts(self, *flags):
        return self.lines("alerts", *flags)

    def nodes(self, *flags):
        return {node["name"]: node for node in self.lines("nodes", "--all", *flags)}
