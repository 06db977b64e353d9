"""Whatever goes wrong, the workload is not harmed and nothing unchecked looks clean."""

import os
import signal

import pytest
from harness import (
    BUILD,
    CLIENT,
    FIXTURES,
    GOOD,
    NOBODY,
    NOT_PERMITTED,
    digest_of,
    loading,
    need,
    python,
)

CUBIN = FIXTURES / "sm_90.cubin"
BAD_LOADS = {
    "null": ("load(None)", "pointer is null"),
    "wild": ("load(0xDEAD0000)", "cannot be read"),
    "kernel address": ("load(2**64 - 2)", "cannot be read"),
    "cut fatbin": (f"load(before_a_hole(read('{GOOD}')[:-8]))", "truncated"),
    "cut cubin": (f"load(before_a_hole(read('{CUBIN}')[:5000]))", "truncated"),
    "cut header": (f"load(before_a_hole(read('{CUBIN}')[:20]))", "truncated"),
    "endless text": ("load(before_a_hole(b'.version 8.0' * 999))", "truncated"),
    "hole far in": (
        f"load(before_a_hole(read('{GOOD}')[:8] + struct.pack('<Q', 9 << 20) + bytes(8 << 20)))",
        "truncated",
    ),
    "oversized": (f"load(read('{GOOD}')[:8] + struct.pack('<Q', 2**63))", "limit of 1024 MiB"),
    "garbage": ("load(b'garbage')", "not a fatbin"),
    "empty": ("load(b'')", "empty"),
    "host program": (f"load(read('{CLIENT}'))", "not that of a fatbin or a cubin"),
    "tile ir": ("load(b'\\x7fTileIR\\0')", "Tile IR"),
    "wild wrapper": ("load(wrapper(0xDEAD0000))", "cannot be read"),
    "nested wrapper": ("load(wrapper(wrapper(0)))", "wrapper is malformed"),
    "new wrapper": ("load(struct.pack('<IIQQ', WRAPPER_MAGIC, 3, 0, 0))", "wrapper is malformed"),
    "missing file": ("load(b'missing', 'cuModuleLoad')", "No such file"),
    "null path": ("load(None, 'cuModuleLoad')", "pointer is null"),
    "wild path": ("load(0xDEAD0000, 'cuLibraryLoadFromFile')", "cannot be read"),
    "fifo": ("load(b'fifo', 'cuModuleLoad')", "not a regular file"),
    "cut file": ("load(b'cut.fatbin', 'cuModuleLoad')", "truncated"),
}


@pytest.mark.parametrize("case", BAD_LOADS)
def test_bad_load_is_unreadable(real, case):
    call, reason = BAD_LOADS[case]
    os.mkfifo(real.trust(GOOD).folder / "fifo")
    real.write("cut.fatbin", GOOD.read_bytes()[:999])
    command = python(f"print({call}, load(read('{GOOD}')))")
    result = real.run(command).succeeded()
    assert result.verdicts == ["unreadable", "known"]
    assert reason in result.events[0]["reason"]
    assert result.gaps == []
    assert result.answers == real.plain(command).answers
    assert real.run(command, "--enforce").answers == [NOT_PERMITTED, result.answers[1]]


def test_a_module_that_ends_at_a_hole_is_read_whole(real):
    result = real.trust(CUBIN).run(python(f"load(before_a_hole(read('{CUBIN}')))"))
    assert result.verdicts == ["known"]


def test_the_driver_gets_every_argument_and_gives_the_answer(simulated):
    command = python(f"""
        def load_library(module, *library_options):
            log = ctypes.create_string_buffer(999)
            # CU_JIT_ERROR_LOG_BUFFER, and its size.
            names = (ctypes.c_int * 2)(5, 6)
            values = (ctypes.c_size_t * 2)(ctypes.addressof(log), 999)
            library, loaded = ctypes.c_void_p(), ctypes.c_void_p()
            options = (ctypes.c_int * 9)(*library_options), (ctypes.c_size_t * 9)()
            print(call(symbol("cuLibraryLoadData"), ctypes.byref(library), module, names, values, 2,
                       *options, len(library_options)))
            print(cuda().cuLibraryGetModule(ctypes.byref(loaded), library), len(log.value))
        load_library(read("{GOOD}"))
        load_library(read("{GOOD}"), 99)
        load_library(read("{FIXTURES}/sm_90.ptx").replace(b"ret;", b"wrong;"))
    """)
    answers = simulated.trust(GOOD).run(command).answers
    assert answers == simulated.plain(command).answers
    # It loads; the last argument makes it invalid; the compiler writes its log.
    assert answers[:3] == [0, 0, 0] and answers[3] == 1 and answers[-1] > 0


def test_enforcement_keeps_the_bytes_from_the_driver(simulated):
    code = """
        for name in sys.argv[1:]:
            module = ctypes.c_void_p()
            print(call(symbol("cuModuleLoadData"), ctypes.byref(module), read(name)))
            print(int(bool(module)))
    """
    command = python(code, FIXTURES / "sm_90.ptx", CUBIN)
    assert simulated.trust(CUBIN).plain(command).answers == [0, 1, 0, 1]
    result = simulated.run(command, "--enforce")
    assert result.answers == [NOT_PERMITTED, 0, 0, 1]
    assert [event["action"] for event in result.events] == ["denied", "allowed"]


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def start_paused(warden, temporary, *flags):
    """Starts a workload that loads, waits for a line of input, and loads again."""
    code = f"""
        import signal, subprocess
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        print(load(read("{GOOD}")), flush=True)
        input()
        print(*[load(read("{GOOD}")) for _ in range(20)], flush=True)
        subprocess.run(["true"], check=True)
    """
    warden.trust(GOOD).env["TMPDIR"] = str(temporary)
    process = warden.start(warden.run_line(python(code), *flags))
    assert process.stdout.readline() == "0\n"
    return process


@pytest.mark.parametrize(("flags", "answer"), [([], 0), (["--enforce"], NOT_PERMITTED)])
def test_the_workload_outlives_a_killed_cuwarden(simulated, temporary, flags, answer):
    process = start_paused(simulated, temporary, *flags)
    process.kill()
    process.wait()
    result = simulated.finish(process, "go\n")
    assert (result.answers, result.err) == ([answer] * 20, "")


def test_memory_that_was_reused_after_a_stall_is_not_judged(simulated):
    large = FIXTURES / "sm_100-lineinfo.cubin"
    simulated.insert_card("b200")
    code = f"""
        module = place(read("{large}"))
        print(load(module), flush=True)
        input()
        load(module)
        ctypes.memset(module, 1, 100)
        print("reused", flush=True)
        input()
    """
    process = simulated.trust(large).start(simulated.run_line(python(code)))
    assert process.stdout.readline() == "0\n"
    stop(process)
    print("go", file=process.stdin, flush=True)
    assert process.stdout.readline() == "reused\n"
    process.send_signal(signal.SIGCONT)
    result = simulated.finish(process, "\n")
    assert (result.verdicts, [gap["type"] for gap in result.gaps]) == (["known"], ["lost"])


def test_a_stopped_cuwarden_loses_loads_and_says_so(simulated, temporary):
    process = start_paused(simulated, temporary, "--error-exitcode", "9")
    stop(process)
    print("go", file=process.stdin, flush=True)
    answers = process.stdout.readline().split()
    process.send_signal(signal.SIGCONT)
    result = simulated.finish(process)
    assert answers == ["0"] * 20
    assert sum(gap["count"] for gap in result.gaps if gap["type"] == "lost") == 20
    assert result.status == 9


def test_a_workload_that_closes_and_reuses_every_descriptor(real):
    result = real.trust(GOOD).run(
        python(f"""
            module = read("{GOOD}")
            load(module)
            os.closerange(3, 1000)
            files = [os.open("own", os.O_WRONLY | os.O_CREAT) for _ in range(300)]
            load(module)
            print({{os.fstat(file).st_size for file in files}}.pop())
        """)
    )
    assert (result.verdicts, result.answers) == (["known"] * 2, [0])


def test_a_workload_without_a_free_descriptor_is_counted(standin):
    result = standin.trust(GOOD).run(
        python(f"""
            import resource
            module, _ = read("{GOOD}"), cuda()
            os.closerange(3, 1000)
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
            print(load(module))
        """)
    )
    assert result.answers == [0]
    assert [(gap["type"], gap["count"]) for gap in result.gaps] == [("lost", 1)]


def test_a_storm_of_signals_loses_nothing(simulated):
    big = simulated.write(
        "big.ptx", (FIXTURES / "sm_90.ptx").read_text() + "// padding\n" * 500_000
    )
    result = simulated.trust(big).run(
        python(f"""
            import signal
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
            for _ in range(20):
                load(read("{big}"))
            signal.setitimer(signal.ITIMER_REAL, 0)
        """)
    )
    assert [event.get("verdict") for event in result.events] == ["known"] * 20


def test_a_library_with_much_static_tls_still_starts(simulated):
    simulated.trust(GOOD).env["LD_PRELOAD"] += f":{BUILD}/tests/libclient-static-tls.so"
    script = simulated.write(
        "job.sh", f'#!/bin/sh -e\necho $(cat /proc/$$/comm) "$@" >&2\n{CLIENT} {GOOD}'
    )
    script.chmod(0o755)
    result = simulated.run([script, "argument"]).succeeded()
    assert result.verdicts == ["known"] * 6
    assert result.err.startswith("job.sh argument\n")
    assert simulated.run(["/lib64/ld-linux-x86-64.so.2", CLIENT, GOOD]).verdicts == ["known"] * 6


def test_other_uses_of_thread_local_storage(simulated):
    def build(name, source, *flags):
        simulated.write(f"{name}.c", source)
        simulated.plain(["cc", f"{name}.c", "-o", name, *flags]).succeeded()
        return simulated.folder / name

    library = build("libown.so", "__thread char own[8192];", "-shared", "-fPIC")
    program = build("program", "extern __thread char own[]; int main() { return own[1]; }", library)
    assert simulated.trust(GOOD).run([program]).succeeded().gaps == []

    source = "__thread char own[8] __attribute__((aligned(128))); char* use() { return own; }"
    aligned = build("aligned.so", source, "-shared", "-fPIC", "-ftls-model=initial-exec")
    (gap,) = simulated.run(["env", f"LD_PRELOAD={aligned}", "true"]).succeeded().gaps
    assert "runs unchecked" in gap["reason"]


def test_events_that_cannot_be_written_are_an_error(simulated):
    simulated.trust(GOOD)
    arguments = ["--baseline", simulated.baseline, "--events", "/dev/full", "--", *loading(GOOD)]
    result = simulated("run", *arguments)
    assert (result.status, result.answers) == (125, [0])
    assert "No space left on device" in result.err


def test_large_modules_of_a_process_that_cannot_be_read_from_outside(public):
    large = [
        public.write(name, (FIXTURES / "sm_90.ptx").read_text() + f"// {name}\n" * 500_000)
        for name in "ab"
    ]
    hidden = "import ctypes, sys; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n"  # PR_SET_DUMPABLE
    hidden += "load = ctypes.CDLL('libcuda.so.1').cuModuleLoadData\n"
    hidden += "for name in 'ab': load(None, open(name, 'rb').read())"
    public.scan(large[0]).succeeded()
    line = public.run_line([need("/usr/bin/python3", "the system's Python"), "-c", hidden])
    result = public.plain(["./cuwarden", *line[1:]], **NOBODY).succeeded()
    assert result.verdicts == ["known", "equivalent"]


def test_large_modules_of_every_length_get_their_own_digest(simulated):
    text = (FIXTURES / "sm_90.ptx").read_text() + "".join(f"//{n:x}\n" for n in range(800_000))
    sizes = [16 << 10, (16 << 10) + 1, 64 << 10, (256 << 10) + 1, 2 << 20, (5 << 20) + 7]
    modules = [simulated.write(f"{size}.ptx", text[:size]) for size in sizes] * 5
    events = simulated.trust(GOOD).run(loading(*modules)).events
    assert [event["module"]["digest"] for event in events] == [digest_of(m) for m in modules]
