"""`run` hashes a module from its file where it can, and must still judge what the driver got."""

import subprocess
import time

import pytest
from harness import FIXTURES, NOBODY, NOT_PERMITTED, digest_of, need, python

MODES = pytest.mark.parametrize("flags", [[], ["--enforce"]], ids=["report", "enforce"])
TEXT = (FIXTURES / "sm_90.ptx").read_bytes()
# Far more than is sent through the socket. The NUL ends the module within its file.
LARGE = b"// padding\n" * 50_000 + TEXT + b"\0"
PLACE = LARGE.index(b"ret;")


def settled(warden, name="large.ptx", content=LARGE):
    """Only a file that is older than the run is taken to stay as it is."""
    file = warden.write(name, content)
    time.sleep(0.2)
    return file


@pytest.fixture
def module(real):
    file = settled(real)
    real.trust(file)
    return file


@MODES
def test_a_page_that_was_patched_after_a_clean_load_is_caught(real, module, flags):
    code = f"""
        address = map_file(sys.argv[1])
        print(load(address))
        patch(address + {PLACE})
        print(load(address), load(map_file(sys.argv[1])))
    """
    result = real.run(python(code, module), *flags)
    assert result.verdicts == ["known", "modified", "known"]
    assert {event["module"]["path"] for event in result.events} == {str(module)}
    assert (result.answers[1] == NOT_PERMITTED) == bool(flags)


def test_a_patch_from_outside_is_caught(real, module):
    code = f"""
        address = map_file(sys.argv[1])
        load(address)
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(address + {PLACE})
            memory.write(b"brk;")
        load(address)
    """
    assert real.run(python(code, module)).verdicts == ["known", "modified"]


@pytest.mark.parametrize(
    "change",
    [
        f"os.pwrite(file.fileno(), b'brk;', {PLACE}); os.utime(file.fileno(), ns=times)",
        f"mmap.mmap(file.fileno(), 0)[{PLACE}] ^= 1",
    ],
    ids=["with its times put back", "through a mapping"],
)
def test_a_file_that_changes_is_hashed_again(real, module, change):
    code = f"""
        address, file = map_file(sys.argv[1]), open(sys.argv[1], "r+b")
        times = os.stat(sys.argv[1]).st_atime_ns, os.stat(sys.argv[1]).st_mtime_ns
        load(address)
        {change}
        load(address)
    """
    assert real.run(python(code, module), "--enforce").verdicts == ["known", "modified"]


def test_a_process_that_ends_at_once_is_judged_in_order(real, module):
    foreign = settled(real, "foreign.ptx", LARGE.replace(b"ret;", b"brk;"))
    code = """
        for _ in range(30):
            load(map_file(sys.argv[1])), load(b"junk"), load(map_file(sys.argv[2]))
        os.unlink(sys.argv[2])
        os._exit(0)
    """
    digest = digest_of(foreign.read_bytes()[:-1])
    result = real.run(python(code, module, foreign))
    assert result.verdicts == ["known", "unreadable", "modified"] * 30
    assert result.events[2]["module"]["digest"] == digest and "caller" in result.events[2]
    assert "caller" not in result.events[0]


def test_eight_ranks_have_a_module_read_once(real, module):
    code = """
        def bytes_read():
            return int(open(f"/proc/{os.getppid()}/io").read().split()[1])
        before = bytes_read()
        load(map_file(sys.argv[1]))
        for _ in range(7):
            if os.fork() == 0:
                load(map_file(sys.argv[1]))
                os._exit(0)
            os.wait()
        print(bytes_read() - before)
    """
    result = real.run(python(code, module), "--enforce")
    assert result.verdicts == ["known"] * 8
    assert len(LARGE) < result.answers[0] < 2 * len(LARGE)


def test_a_file_that_is_mounted_over_does_not_pass_for_the_mapped_one(public):
    good = settled(public, "good/large.ptx")
    foreign = settled(public, "used/large.ptx", LARGE.replace(b"ret;", b"brk;"))
    public.trust(good)
    code = "import ctypes, mmap, sys; file = open(sys.argv[1])\n"
    code += (
        "held = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE); print(flush=True); input()\n"
    )
    code += "start = ctypes.byref(ctypes.c_char.from_buffer(held))\n"
    code += "ctypes.CDLL('libcuda.so.1').cuModuleLoadData(None, start)"
    line = public.run_line([need("/usr/bin/python3", "the system's Python"), "-c", code, foreign])
    job = public.start(["./cuwarden", *line[1:]], **NOBODY)
    job.stdout.readline()
    subprocess.run(["mount", "--bind", good.parent, foreign.parent], check=True)
    try:
        assert public.finish(job, "\n").verdicts == ["modified"]
    finally:
        subprocess.run(["umount", foreign.parent], check=True)
