"""One machine serves all the tests that use the Debian package."""

import pytest
from harness import INPUTS, need
from node import Node, gather_files
from tls_postgres import TlsPostgreSQL


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    gather_files(folder, need(INPUTS / "driver-590/cuda-compat/libcuda.so.1", "driver 590"))
    return folder


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    with TlsPostgreSQL(tmp_path_factory.mktemp("database")) as server:
        yield server


@pytest.fixture(scope="session")
def machine(files, database):
    with Node(files, forward=database.address) as machine:
        machine.install_driver_and_job()
        machine.install_agent()
        yield machine


@pytest.fixture
def node(machine):
    """With the agent running, and with no event so far."""
    machine.run("systemctl start cuwarden")
    machine.forget_events()
    return machine
