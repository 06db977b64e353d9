"""A file is never trusted for what another file with its name, numbers or times once held."""

import contextlib
import mmap
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import GOOD, NOBODY, NOT_PERMITTED, need, need_root, python
from runtimes import eventually
from test_generators import GENERATOR, KERNEL, approve, fusion, generating
from test_mapped_modules import LARGE

# What tells an approved library from a foreign one. It lies past the end of the code.
APPROVED, FOREIGN = b"approved build", b"foreign build!"
ONCE_FOR_EACH_LINE = ["sh", "-c", 'while read -r line; do "$@"; done', "sh"]


def sh(*command):
    return subprocess.check_output([str(word) for word in command], text=True).strip()


def library(mark):
    return GENERATOR.read_bytes() + mark


def unmount(folder):
    """Fails if cuwarden keeps the mount busy."""

    def is_unmounted():
        return subprocess.run(["umount", folder], capture_output=True).returncode == 0

    if os.path.ismount(folder):
        eventually(is_unmounted, f"{folder} to be free")


class Image:
    """A SquashFS image with one file, on a loop device. It is uncompressed, for `edit`."""

    def __init__(self, warden, content):
        need_root()
        source = warden.write_tree("source", {"file": content})
        self.image = warden.folder / "image"
        maker = need(shutil.which("mksquashfs"), "squashfs-tools")
        sh(maker, source, self.image, "-noD", "-no-fragments", "-all-time", "0", "-b", "4096")
        self.device = sh("losetup", "--find", "--show", self.image)
        self.lower, self.overlay = warden.folder / "lower", warden.folder / "overlay"
        for folder in self.lower, self.overlay, warden.folder / "empty":
            folder.mkdir()

    def mount(self, kind):
        sh("mount", "-r", self.device, self.lower)
        if kind != "overlay":
            return self.lower / "file"
        layers = f"lowerdir={self.lower}:{self.lower.parent}/empty"
        sh("mount", "-t", "overlay", "-o", layers, "overlay", self.overlay)
        return self.overlay / "file"

    def unmount(self):
        unmount(self.overlay)
        unmount(self.lower)

    def edit(self, old, new):
        with open(self.image, "r+b") as image:
            os.pwrite(image.fileno(), new, image.read().index(old))
        sh("blockdev", "--flushbufs", self.device)
        if os.path.ismount(self.lower):
            sh("dd", f"if={self.lower}/file", "iflag=nocache", "count=0", "status=none")


@contextlib.contextmanager
def image_of(warden, content):
    image = Image(warden, content)
    try:
        yield image
    finally:
        image.unmount()
        sh("losetup", "--detach", image.device)


@pytest.fixture(params=["remounted", "overlay", "edited while mounted", "tmpfs"])
def changing(request, real):
    """An approved library, and a call that makes it a foreign one with the same times."""
    if request.param == "tmpfs":
        need_root()
        (folder := real.folder / "tmpfs").mkdir()
        sh("mount", "-t", "tmpfs", "tmpfs", folder)
        file = real.write("tmpfs/file", library(APPROVED))
        with open(file, "r+b") as opened, mmap.mmap(opened.fileno(), 0) as view:
            view.seek(view.find(APPROVED))
            yield file, lambda: view.write(FOREIGN)
        return unmount(folder)
    # The padding keeps the mark out of the blocks that SquashFS caches by itself.
    with image_of(real, library(bytes(1 << 16) + APPROVED + b"." * (1 << 16))) as image:

        def change():
            if request.param != "edited while mounted":
                image.unmount()
            image.edit(APPROVED, FOREIGN)
            if request.param != "edited while mounted":
                image.mount(request.param)

        yield image.mount(request.param), change


def verdicts_around(warden, command, change):
    """Runs the command before and after the change, within one run."""
    job = warden.start(warden.run_line([*ONCE_FOR_EACH_LINE, *command], "--enforce"))
    print(file=job.stdin, flush=True)
    job.stdout.readline()
    change()
    return warden.finish(job, "\n").verdicts


def test_run_hashes_a_generator_again_that_changed_with_its_times_kept(real, changing):
    file, change = changing
    approve(real.trust(GOOD), file).succeeded()
    command = generating(file, fusion(real, 1))
    assert verdicts_around(real, command, change) == ["generated", "unknown"]


def test_the_agent_hashes_a_generator_again_that_changed_with_its_times_kept(changing, agent):
    file, change = changing
    agent.warden.baseline = agent.baselines / "train.baseline"
    approve(agent.warden, file).succeeded()
    command = generating(file, fusion(agent.warden, 1))
    agent.start("--default-workload", "train").run(command, group="first").succeeded()
    agent.wait_for(1)
    change()
    agent.run(command, group="second").succeeded()
    assert [event["verdict"] for event in agent.wait_for(2)] == ["generated", "unknown"]


@pytest.mark.parametrize(("folder", "readings"), [("disk", 1), ("tmpfs", 3)])
def test_a_generator_is_never_hashed_for_each_load(real, folder, readings):
    need_root()
    size = 8 << 20
    (real.folder / folder).mkdir()
    if folder == "tmpfs":
        sh("mount", "-t", "tmpfs", "tmpfs", real.folder / folder)
    try:
        file = real.write(f"{folder}/file", library(bytes(size)))
        approve(real.trust(GOOD), file).succeeded()
        script = '"$@"; "$@"; "$@"; sed -n "s/rchar://p" /proc/$PPID/io'
        command = ["sh", "-c", script, "sh", *generating(file, *[fusion(real, 1)] * 3)]
        result = real.run(command, "--enforce")
    finally:
        unmount(real.folder / folder)
    assert result.verdicts == ["generated"] * 9
    assert result.answers[-1] // size == readings


def test_a_module_is_hashed_again_when_its_image_is_edited_while_mounted(real):
    real.trust(real.write("large.ptx", LARGE))
    content = LARGE + b"." * (1 << 16)
    # The job lets go of its pages, as it must when memory is short.
    code = f"""
        load(address := map_file(sys.argv[1]))
        ctypes.CDLL(None).madvise(ctypes.c_void_p(address), {len(content)}, mmap.MADV_DONTNEED)
        print(flush=True), input(), load(address)
    """
    with image_of(real, content) as image:
        file = image.mount("plain")
        job = real.start(real.run_line(python(code, file), "--enforce"))
        job.stdout.readline()
        image.edit(b"ret;", b"brk;")
        assert real.finish(job, "\n").verdicts == ["known", "modified"]


def test_a_generator_that_is_mounted_over_the_caller_does_not_pass_for_it(public):
    folder = public.folder / "libraries"
    script = "import ctypes; library = ctypes.CDLL('libraries/file'); print(flush=True); input()\n"
    script += f"library.generate({KERNEL.format('fusion', 1).encode()})"
    line = public.run_line([need("/usr/bin/python3", "the system's Python"), "-c", script])
    approve(public, public.write("approved.so", library(APPROVED))).succeeded()
    folder.mkdir()
    with contextlib.ExitStack() as mounts:

        def mount(mark):
            """The first file of each tmpfs gets the same inode number."""
            sh("mount", "-t", "tmpfs", "tmpfs", folder)
            mounts.callback(sh, "umount", "--lazy", folder)
            public.write("libraries/file", library(mark))

        mount(FOREIGN)
        job = public.start(["./cuwarden", *line[1:]], **NOBODY)
        job.stdout.readline()
        mount(APPROVED)
        assert public.finish(job, "\n").verdicts == ["unknown"]


def test_a_generator_on_overlayfs_is_found_without_root(public):
    with image_of(public, library(APPROVED)) as image:
        file = image.mount("overlay")
        approve(public, file).succeeded()
        script = f"import ctypes; ctypes.CDLL('{file}').generate({KERNEL.format('f', 1).encode()})"
        line = public.run_line([need("/usr/bin/python3", "the system's Python"), "-c", script])
        assert public.plain(["./cuwarden", *line[1:]], **NOBODY).verdicts == ["generated"]


def load_path_and_change_it(warden, api, change, *flags):
    """Makes the change after the verdict on a path, and before the driver opens it."""
    warden.trust(fusion(warden, 1, "listed"))
    (warden.folder / "link").symlink_to("listed-1.ptx")
    code = """
        load(read("link")), print(os.getpid(), flush=True), input()
        module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
        print(answer := call(symbol(sys.argv[1]), ctypes.byref(module), b"link"))
        if answer == 0 and "Library" in sys.argv[1]:
            assert cuda().cuLibraryGetModule(ctypes.byref(module), module) == 0
        if answer == 0:
            print(cuda().cuModuleGetFunction(ctypes.byref(kernel), module, b"listed"))
    """
    # Below a shell, since cuwarden passes SIGCONT on to its command.
    command = ["sh", "-c", '"$@"; exit $?', "sh", *python(code, api)]
    run = warden.start(warden.run_line(command, *flags))
    job = int(run.stdout.readline())
    run.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, run.pid, os.WSTOPPED)
    print(file=run.stdin, flush=True)
    # It reads from the sensor's socket, which has descriptor 200.
    eventually(lambda: Path(f"/proc/{job}/syscall").read_text().startswith("0 0xc8 "), "the load")
    os.kill(job, signal.SIGSTOP)
    eventually(lambda: "\tT (" in Path(f"/proc/{job}/status").read_text(), "the job to stop")
    run.send_signal(signal.SIGCONT)
    eventually(lambda: warden.events.read_text().count("\n") == 2, "the verdict")
    change(warden.folder / "link", fusion(warden, 1, "others"))
    os.kill(job, signal.SIGCONT)
    return warden.finish(run).succeeded()


@pytest.mark.parametrize("api", ["cuModuleLoad", "cuLibraryLoadFromFile"])
def test_the_driver_gets_the_file_that_was_judged_though_its_link_is_turned(simulated, api):
    def turn(link, other):
        link.unlink()
        link.symlink_to(other)

    result = load_path_and_change_it(simulated, api, turn, "--enforce")
    assert (result.verdicts, result.gaps, result.answers) == (["known"] * 2, [], [0, 0])


@pytest.mark.parametrize(("flags", "answer"), [([], 0), (["--enforce"], NOT_PERMITTED)])
def test_a_file_that_is_rewritten_after_its_verdict_is_a_finding(simulated, flags, answer):
    def rewrite(link, other):
        link.write_bytes(other.read_bytes())

    result = load_path_and_change_it(simulated, "cuModuleLoad", rewrite, *flags)
    assert result.answers[0] == answer
    assert ["changed while it was loaded" in gap["reason"] for gap in result.gaps] == [True]


def test_the_agent_judges_a_path_load_behind_the_sensor_of_run(agent):
    agent.warden.baseline = agent.baselines / "train.baseline"
    command = agent.warden.run_line(python("load(sys.argv[1].encode(), 'cuModuleLoad')", GOOD))
    assert agent.start("--default-workload", "train").run(command).verdicts == ["known"]
    (event,) = agent.wait_for(1)
    assert event["verdict"] == "known"
