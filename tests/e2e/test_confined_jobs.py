"""A job that forbids itself sockets is still checked under `run`."""

import pytest
from harness import FOREIGN, GOOD, NOT_INITIALIZED, NOT_PERMITTED, python

SOCKET, CONNECT, SOCKETPAIR = 41, 42, 53
KILL, REFUSE = 0x80000000, 0x00050001
FORBID = """
    def forbid_calls(action, *numbers):
        rules = struct.pack("HBBI", 0x20, 0, 0, 0)
        for number in numbers:
            rules += struct.pack("HBBIHBBI", 0x15, 0, 1, number, 0x06, 0, 0, action)
        rules += struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000)
        program = struct.pack("HP", len(rules) // 8, place(rules))
        libc = ctypes.CDLL(None)
        assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, program) == 0
    def load_both():
        print(*[load(read(name)) for name in sys.argv[1:3]], flush=True)
"""
AFTERWARDS = {
    "a load": "load_both()",
    "a fork": "os.wait() if os.fork() else load_both()",
    "another program": "import subprocess; subprocess.run(sys.argv[3:], check=True)",
}


def check(warden, code, answer):
    child = python(FORBID + "    load_both()", GOOD, FOREIGN)
    result = warden.trust(GOOD).run(python(FORBID + code, GOOD, FOREIGN, *child), "--enforce")
    assert result.succeeded().answers == [answer, NOT_PERMITTED]
    assert (result.verdicts, result.gaps) == (["known", "unknown"], [])


@pytest.mark.parametrize("action", [KILL, REFUSE])
def test_no_socket_of_any_kind_once_the_driver_is_set_up(simulated, action):
    forbid = f"forbid_calls({action}, {SOCKET}, {CONNECT}, {SOCKETPAIR})"
    check(simulated, f"    cuda(); {forbid}; load_both()", 0)


@pytest.mark.parametrize("case", AFTERWARDS)
def test_no_network_from_the_start(real, case):
    # cuInit itself calls socket(2), so the driver is not set up here.
    check(
        real, f"    forbid_calls({KILL}, {SOCKET}, {CONNECT}); {AFTERWARDS[case]}", NOT_INITIALIZED
    )
