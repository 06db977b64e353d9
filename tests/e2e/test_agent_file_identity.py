"""No file passes for another: not by equal times, and not by a path that changes after the call."""

import contextlib
import shutil
import subprocess

import pytest
from harness import FOREIGN, GOOD, STANDIN, digest_of, need, python

TRAIN = ("--default-workload", "train")
OWN_MOUNTS = ["unshare", "--mount"]
ROUNDS = 20
MAKERS = {
    "squashfs": ["mksquashfs", "tree", "image", "-noD", "-noF", "-quiet"],
    "ext4": ["mkfs.ext4", "-q", "-O", "^has_journal", "-d", "tree", "image", "2M"],
}


def twin_images(warden, kind, content, old, new):
    """Two images of one file, which differ in nothing but some of its bytes."""
    need(shutil.which(MAKERS[kind][0]), MAKERS[kind][0])
    warden.write("tree/file", content)
    (warden.folder / "mount").mkdir()
    subprocess.run(MAKERS[kind], cwd=warden.folder, check=True, capture_output=True)
    image = (warden.folder / "image").read_bytes()
    assert old in image and len(old) == len(new)
    return warden.write("first", image), warden.write("second", image.replace(old, new))


@pytest.mark.parametrize(
    "kind, change", [("squashfs", "remounted"), ("ext4", "remounted"), ("ext4", "rewritten")]
)
def test_images_with_equal_times_do_not_pass_for_each_other(agent, kind, change):
    start = GOOD.read_bytes()[:1024]
    tampered = start[:-1] + bytes([start[-1] ^ 1])
    images = twin_images(agent.warden, kind, GOOD.read_bytes(), start, tampered)
    code = """
        import hashlib, time
        time.sleep(0.15)
        # The kernel then soon gives a new mount the memory of an old one.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for number, image in enumerate(sys.argv[2:] * 10):
            with open("image", "r+b") as file:
                file.write(read(image))
            if number == 0 or sys.argv[1] == "remounted":
                assert os.system("mount -o loop,ro image mount") == 0
            with open("mount/file", "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                size = os.fstat(file.fileno()).st_size
            start = map_file("mount/file")
            load(start)
            print(hashlib.sha256(ctypes.string_at(start, size)).hexdigest())
            ctypes.CDLL(None).munmap(ctypes.c_void_p(start), size)
            if sys.argv[1] == "remounted":
                assert os.system("umount mount") == 0
    """
    job = agent.start(*TRAIN).run([*OWN_MOUNTS, *python(code, change, *images)]).succeeded()
    loaded = ["sha256:" + digest for digest in job.out.split()]
    events = agent.stop().events
    assert len(set(loaded)) == 2
    assert [event["module"]["digest"] for event in events] == loaded
    assert [e["verdict"] == "known" for e in events] == [d == digest_of(GOOD) for d in loaded]


def test_a_driver_does_not_pass_for_a_library_of_an_earlier_image(agent):
    disguised = STANDIN.read_bytes().replace(b"libcuda.so", b"libnone.so")
    images = twin_images(agent.warden, "squashfs", disguised, b"libnone.so", b"libcuda.so")
    code = """
        import _ctypes, time
        assert os.system(f"mount -o loop,ro {sys.argv[1]} mount") == 0
        library = ctypes.CDLL("mount/file")
        time.sleep(0.3)
        _ctypes.dlclose(library._handle)
        assert os.system(f"umount mount && mount -o loop,ro {sys.argv[2]} mount") == 0
        library = ctypes.CDLL("mount/file")
        input()
        call(symbol("cuModuleLoadData", library), handle(), read(sys.argv[3]))
    """
    agent.start(*TRAIN, names_driver=False)
    job = agent.spawn([*OWN_MOUNTS, *python(code, *images, FOREIGN)])
    agent.wait_for_notice("driver", "probed")
    agent.warden.finish(job, "\n").succeeded()
    assert agent.stop().verdicts == ["unknown"]


# Most file systems keep a long link's text where the probes cannot read it.
PATHS = """
    import shutil, time
    LONG = "./" * 60
    def link(target, name):
        os.symlink(target, "new link")
        os.rename("new link", name)
    def swap(first, second):
        assert ctypes.CDLL(None).renameat2(-100, first.encode(), -100, second.encode(), 2) == 0
    def load_path(path):
        load(os.path.abspath(".").encode() + b"/" + path.encode(), "cuModuleLoad")
    cuda()
"""
REDIRECTIONS = {
    "link": ("link('bad/k', 'l')", "l", "link('good/k', 'l')"),
    "long link": ("link(LONG + 'bad/k', 'l')", "l", "link(LONG + 'good/k', 'l')"),
    "remade link": ("link(LONG + 'bad', 'l')", "l/k", "os.unlink('l'); os.symlink('good', 'l')"),
    "second link": ("link('bad', 'm'); link(LONG + 'm', 'l')", "l/k", "link('good', 'm')"),
    "file": ("", "bad/k", "os.rename('good/k', 'bad/k')"),
    "busy folder": ("", "bad/k", "swap('good', 'bad'); os.mkdir('bad/busy')"),
    "mount": ("", "bad/k", "ctypes.CDLL(None).mount(b'good', b'bad', None, 4096, None)"),
    "parent": ("link('bad/sub', 'l')", "l/../k", "link('good/sub', 'l')"),
}


@pytest.mark.parametrize("pace", ["prompt", "late"])
def test_a_path_that_is_redirected_after_the_call_is_never_known(agent, pace):
    code = f"""{PATHS}
    for name, (before, path, after) in {REDIRECTIONS}.items():
        for round in range({ROUNDS}):
            os.makedirs(folder := f"{{sys.argv[1]}}/{{name}}/{{round}}")
            os.chdir(folder)
            for folder, module in zip(("good", "bad"), sys.argv[2:]):
                os.makedirs(folder + "/sub")
                shutil.copyfile(module, folder + "/k")
            exec(before)
            redirect = compile(after, "", "exec")
            load_path(path)
            exec(redirect)
    print(flush=True)
    input()
    """
    agent.start(*TRAIN)
    with agent.paused() if pace == "late" else contextlib.nullcontext():
        job = agent.spawn([*OWN_MOUNTS, *python(code, agent.warden.folder, GOOD, FOREIGN)])
        job.stdout.readline()
    events = agent.wait_for(len(REDIRECTIONS) * ROUNDS)
    agent.warden.finish(job, "\n").succeeded()
    names = [name for name in REDIRECTIONS for _ in range(ROUNDS)]
    outcomes = {(name, event["verdict"]) for name, event in zip(names, events, strict=True)}
    assert {name for name, verdict in outcomes if verdict not in ("unknown", "unreadable")} == set()


@pytest.mark.parametrize("pace", ["prompt", "late"])
@pytest.mark.parametrize("system", ["disk", "tmpfs", "overlay"])
def test_busy_caches_and_stable_links_raise_no_alarm(agent, system, pace):
    mounts = {
        "disk": "true",
        "tmpfs": "mount -t tmpfs none top",
        "overlay": "mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work top",
    }
    code = f"""{PATHS}
    assert os.system("mkdir top lower upper work && {mounts[system]}") == 0
    os.chdir("top")
    os.mkdir("cache")
    link("cache", "short")
    link(LONG + "cache", "long")
    link(os.path.abspath("cache"), "absolute")
    time.sleep(0.05)
    for round in range({ROUNDS}):
        for way in ("cache", "short", "long", "absolute", "cache/../short"):
            os.mkdir(folder := f"{{way}}/{{round}}-{{len(way)}}{{way[0]}}")
            shutil.copyfile(sys.argv[1], folder + "/part")
            os.rename(folder + "/part", folder + "/k")
            load_path(folder + "/k")
            shutil.copyfile(sys.argv[1], folder + "/other")
        link(folder + "/k", f"fresh-{{round}}")
        load(b"fresh-%d" % round, "cuModuleLoad")
    print(flush=True)
    input()
    """
    agent.start(*TRAIN)
    with agent.paused() if pace == "late" else contextlib.nullcontext():
        job = agent.spawn([*OWN_MOUNTS, *python(code, GOOD)])
        job.stdout.readline()
    events = agent.wait_for(6 * ROUNDS)
    agent.warden.finish(job, "\n").succeeded()
    assert [event for event in events if event["verdict"] != "known"] == []


def test_a_folder_named_like_the_descriptors_is_only_a_folder(agent):
    code = """
        import shutil
        cuda()
        path = f"/dev/fd/{os.open(sys.argv[1], os.O_RDONLY)}"
        assert os.system("mount -t tmpfs none /dev && mkdir /dev/fd") == 0
        shutil.copyfile(sys.argv[2], path)
        load(path.encode(), "cuModuleLoad")
        input()
    """
    job = agent.start(*TRAIN).spawn([*OWN_MOUNTS, *python(code, GOOD, FOREIGN)])
    assert agent.wait_for(1)[0]["verdict"] == "unknown"
    agent.warden.finish(job, "\n").succeeded()
