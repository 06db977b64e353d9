"""PTX in a program need not end with a NUL, as with Rust's include_str!."""

import pytest
from harness import FIXTURES, digest_of, loading

TEXTS = [(FIXTURES / name).read_bytes() for name in ("sm_90.ptx", "sm_80-debug.ptx", "twins.ptx")]
MESSAGE = b"kernel name is not known"
STOWAWAY = b".visible .entry stowaway()\n{\n\tret;\n}\n"


@pytest.fixture
def program(real):
    """Builds a library whose read-only data holds these bytes, between two NULs."""

    def build(data):
        real.write("data", b"\0" + data + b"\0")
        source = real.write("data.s", '.section .rodata\n.incbin "data"\n')
        real.plain(["cc", "-shared", "-Wl,-z,noexecstack", source, "-o", "app.so"]).succeeded()
        return real.folder / "app.so"

    return build


def test_each_text_is_known_when_it_is_loaded_from_a_copy(real, program):
    real.scan(program(b"cannot load" + b"".join(TEXTS) + MESSAGE)).succeeded()
    assert set(real.sources()) == set(map(digest_of, TEXTS))
    copies = [real.write(f"{number}.ptx", text) for number, text in enumerate(TEXTS)]
    assert real.run(loading(*copies)).succeeded().verdicts == ["known"] * 3


def test_a_load_takes_all_bytes_up_to_the_nul(real, program):
    data = TEXTS[0] + MESSAGE
    real.scan(program(data)).succeeded()
    (load,) = real.run(loading(real.write("all.ptx", data))).loads
    assert (load["module"]["digest"], load["verdict"]) == (digest_of(data), "modified")


@pytest.mark.parametrize("between", [b"", b"\f", b"\x1a", b'# 1 "a"\n', b".future\n"])
def test_verify_sees_code_that_was_added_to_a_text(real, program, between):
    real.scan(program(TEXTS[0] + MESSAGE)).succeeded()
    assert real.verify(program(TEXTS[0] + between + STOWAWAY + MESSAGE)).verdicts == ["modified"]


def test_a_baseline_that_holds_the_whole_string_still_verifies(real, program):
    data = b"".join(TEXTS) + MESSAGE
    # A file that starts as PTX is one module.
    real.scan(real.write("whole.ptx", data)).succeeded()
    assert set(real.sources()) == {digest_of(data)}
    assert real.verify(program(data)).succeeded().verdicts == ["known"]
    assert real.verify(program(data.replace(b"ret;", b"exit;"))).status == 1
