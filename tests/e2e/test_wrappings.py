"""A module is found in whatever real tools wrap it in, alone and nested."""

import random
import shutil
import struct
import zipfile
import zlib

import pytest
from containers import tar, zip_of
from formats import elf_sections
from harness import FOREIGN, GOOD, PROGRAM, digest_of, json_lines
from wrappers import ARCHIVERS, COMPRESSORS, LAYOUTS, READABLE, SQUASH, wrap

MIB = 1 << 20


def digests(result):
    return [event["module"]["digest"] for event in result.loads]


def check_wrapping(warden, names):
    """`names` go from the inside out. The outcome has no name that would tell its kind."""
    warden.scan(GOOD).succeeded()
    for module, status, verdict in [(GOOD, 0, "known"), (FOREIGN, 1, "unknown")]:
        wrapped = module
        for level, name in enumerate(names):
            wrapped = wrap(READABLE[name], wrapped, warden.folder / verdict / f"{level}/shipped")
        for path in (wrapped, wrapped.parent):
            result = warden.verify(path)
            assert (result.status, result.verdicts) == (status, [verdict]), (names, result.err)
            assert digests(result) == [digest_of(module)]


@pytest.mark.parametrize("name", READABLE)
def test_each_tool(cuwarden, name):
    check_wrapping(cuwarden, [name])


def levels_of(name):
    """How many of the six levels of archives a wrapping takes up."""
    double = (
        "deb",
        "podman",
        "apptainer",
        "warc",
        "cab",
        "ar",
        "script and deb",
        "program and iso",
    )
    double += (
        "script, program and tar of a zip",
        "empty tar and tar",
        "tar that starts like a program",
    )
    return 0 if name in COMPRESSORS else 1 + (name.split()[0] in double or name in double)


@pytest.mark.parametrize("seed", range(30))
def test_random_nestings(cuwarden, seed):
    chance = random.Random(seed)
    names = []
    # Nothing can go round a folder that already has six levels.
    for _ in range(1000):
        if len(names) == 2 + seed % 4:
            break
        kinds = [ARCHIVERS] * 3 + [LAYOUTS] + [COMPRESSORS] * 2
        name = chance.choice(sorted(chance.choice(kinds)))
        # A ustar or v7 header has no room for the path of a blob.
        takes_folder = name not in COMPRESSORS and name not in ("tar ustar", "tar v7")
        if (takes_folder or not names or names[-1] not in LAYOUTS) and sum(
            map(levels_of, [*names, name])
        ) <= 6:
            names.append(name)
    check_wrapping(cuwarden, names)


@pytest.fixture(scope="module")
def large_file(tmp_path_factory):
    """Too large to be held whole, with a module at each end. It packs to over 1 MiB."""
    path = tmp_path_factory.mktemp("large") / "weights"
    noise = random.Random(1).randbytes(5 * MIB)
    path.write_bytes(b"host" + GOOD.read_bytes() + noise + bytes(62 * MIB) + FOREIGN.read_bytes())
    return path


STREAMED = ["tar pax", "zip stored", "zip from a pipe", "cpio newc", "iso", "deb none", "rpm zst"]
STREAMED += ["squashfs of Enroot", "squashfs lzo", "makeself uncompressed", "program and tar.zst"]
STREAMED += ["script, program and tar", "two tars", "zip and tgz", "lz4 legacy", "pzstd", "7z"]


@pytest.mark.parametrize("name", STREAMED)
def test_large_files_give_the_same_from_a_stream(cuwarden, large_file, name):
    cuwarden.scan(GOOD).succeeded()
    wrapped = wrap(READABLE[name], large_file, cuwarden.folder / "shipped")
    command = f"cat {wrapped} | {PROGRAM} verify - --baseline {cuwarden.baseline} --json"
    piped = cuwarden.plain(["sh", "-c", command])
    piped.events = json_lines(piped.out)
    for result in (cuwarden.verify(wrapped), piped):
        assert (result.status, result.verdicts) == (1, ["known", "unknown"]), result.err
        offsets = [event["module"]["offset"] for event in result.loads]
        assert offsets == [4, large_file.stat().st_size - FOREIGN.stat().st_size]
    wrapped.unlink()


@pytest.mark.parametrize("name", ["deb xz", "deb none", "rpm zst", "rpm gz"])
def test_distribution_packages_give_their_name_and_version(cuwarden, name):
    wrap(READABLE[name], GOOD, cuwarden.folder / "in/shipped")
    cuwarden.scan("in").succeeded()
    ((source,),) = cuwarden.sources().values()
    assert (source["package"], source["version"]) == ("ops", "1.2-3")
    assert source["path"].startswith("in/shipped!/") and source["path"].endswith("!/payload")


@pytest.mark.parametrize("name", ["apptainer", "squashfs of Enroot"])
def test_file_system_images_keep_their_paths_and_packages(cuwarden, name):
    record = {"ops-1.2.dist-info/RECORD": "ops/a.so,,\n"}
    tree = cuwarden.write_tree("tree", {"ops/a.so": GOOD.read_bytes(), **record})
    cuwarden.write_tree("tree", {"tests/b.so": FOREIGN.read_bytes(), "lastlog": b""})
    sparse = "truncate -s 6G root/payload/lastlog && " * (name != "apptainer")
    wrap(sparse + READABLE[name], tree, cuwarden.folder / "image")
    cuwarden.scan("image", "--exclude", "tests").succeeded()
    source = {"how": "scan", "path": "image!/payload/ops/a.so", "package": "ops", "version": "1.2"}
    assert cuwarden.sources() == {digest_of(GOOD): [source]}


def test_large_libraries_give_the_same_baseline_from_a_squashfs_image(cuwarden, cuda_library):
    library = cuda_library("cublasLt")
    assert library.stat().st_size > 256 * MIB
    (cuwarden.folder / "root").mkdir()
    copy = shutil.copy(library, cuwarden.folder / "root/libcublasLt.so.13")
    cuwarden.plain(["sh", "-c", f"{SQUASH} -comp lz4"]).succeeded()

    def scanned(path):
        cuwarden.scan(path).succeeded()
        text = cuwarden("baseline", "show", "--json", cuwarden.baseline).succeeded().out
        return text.replace(path + "!" * (path == "out") + "/", "")

    from_image = scanned("out")
    assert '"generators"' in from_image
    assert from_image.splitlines()[1:] == scanned("root").splitlines()[1:]
    assert json_lines(from_image)[0]["generators"][0]["digest"] == digest_of(library)

    section = elf_sections(library.read_bytes())[".nv_fatbin"]
    with open(copy, "r+b") as damaged:
        damaged.seek(section.offset)
        damaged.write(b"\1")
    cuwarden.plain(["sh", "-c", f"{SQUASH} -comp lz4 -noappend"]).succeeded()
    for path in ("root", "out"):
        result = cuwarden("verify", path, "--baseline", cuwarden.baseline)
        assert result.status == 1 and f"at offset {section.offset}\n" in result.err, result.err
    shutil.rmtree(cuwarden.folder / "root")
    (cuwarden.folder / "out").unlink()


def test_a_checkpoint_is_read_once_with_all_between_its_members(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    with zipfile.ZipFile(cuwarden.folder / "model.pt2", "w") as model:
        model.writestr("data/0", bytes(20 * MIB) + GOOD.read_bytes())
        model.start_dir += model.fp.write(FOREIGN.read_bytes())
        model.writestr("data/1", b"weights")
    result = cuwarden.verify("model.pt2")
    found = [(event["module"]["path"], event["verdict"]) for event in result.loads]
    assert found == [("model.pt2", "unknown"), ("model.pt2!/data/0", "known")]


def test_a_changed_byte_in_a_zip_file_is_damage(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    content = zip_of({"a.txt": b"some text"}, zipfile.ZIP_STORED).replace(b"some", b"same")
    result = cuwarden.verify(cuwarden.write("a.jar", content).name)
    assert (result.status, result.gaps[0]["path"]) == (2, "a.jar!/a.txt")
    assert "CRC" in result.gaps[0]["reason"]


def test_each_name_of_a_file_in_cpio_has_its_modules(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    command = "cd root && ln payload copy && ls | cpio --quiet -o -H newc > ../out"
    wrap(command, FOREIGN, cuwarden.folder / "a.cpio")
    for name in ("copy", "payload"):
        assert cuwarden.verify("a.cpio", "--exclude", name).verdicts == ["unknown"]


NOISE = random.Random(2).randbytes(5000)
LOOK_ALIKES = {
    "zeros": bytes(2048),
    "integers": struct.pack("<8I", 1 << 31, 0, 7, 0, 9, 0, 0, 0) * 99,
    "lzma and zeros": b"\x5d\0\0\x80\0" + bytes(5000),
    "lzma and noise": b"\x5d\0\0\x80\0" + NOISE,
    "compress": b"\x1f\x9d\x90\xff\xff" + NOISE,
    "binary cpio": b"\xc7\x71" + NOISE,
    "small binary cpio": b"\xc7\x71" + bytes(18) + b"\x08" + bytes(5) + NOISE,
    "a column of numbers": b"070707\n070701\n" * 99,
    "mtree": b"#mtree\n./a type=file contents=/etc/passwd\n",
    "a zip file's constants": b"\xa7\r\r\n" + b"PK\5\6" + bytes(18) + b"PK\3\4",
    "a script with a bell": b"#!/bin/sh\necho '\a'\n" + b"echo more\n" * 99,
    "the name of a format": b"hsqs is how a SquashFS image starts, and UPX! marks a program.\n",
    "a table of keys": b"PK001,first\nPK002,second\nKDMV,third\n",
    "tar and a label": tar({"a": b"a"}) + b"made on Tuesday\n",
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_data_that_only_starts_like_an_archive_is_searched_as_it_is(cuwarden, name):
    cuwarden.scan(GOOD).succeeded()
    start = LOOK_ALIKES[name]
    cuwarden.write_tree("in", {"alone": start, "with a module": start + GOOD.read_bytes()})
    (event,) = cuwarden.verify("in").succeeded().events
    assert (event["module"]["path"], event["module"]["offset"]) == ("in/with a module", len(start))


HIDDEN = "tar czf hidden.tgz root/payload && rm root/payload && echo a > root/a"
BESIDE_AN_ARCHIVE = {
    **{
        f"after {name}": f"{HIDDEN} && cp root/a root/payload && ({READABLE[name]})"
        " && cat hidden.tgz >> out"
        for name in ("7z", "xar", "cab", "iso", "warc", "squashfs gzip", "apptainer", "deb xz")
    },
    "after a known module": f"{HIDDEN} && cat /bin/true {GOOD} hidden.tgz > out",
    "after uuencode": f"{HIDDEN} && echo '#!/bin/sh' > out && uuencode a < /bin/true >> out"
    " && cat hidden.tgz >> out",
    "unlisted in an iso": "xorriso -as mkisofs -quiet -R -J -hide payload -o out root",
    "zip between junk": "zip -qr a.zip root && (yes || true) | head -c 99 | tr 'y\\n' '\\377'"
    " | cat - a.zip > out && head -c 20000 /dev/zero >> out",
    "rpm with a large file": "gzip root/payload && mkdir root/payload && mv root/*.gz root/payload"
    " && "
    + READABLE["rpm zst"].replace("%%files", r"truncate -s 4097M %%{buildroot}/payload/a\n%%files"),
    **{
        f"zeros first, {tool}": f"head -c 64k /dev/zero | cat - root/payload | {tool} > out"
        for tool in ("lzma", "compress", "uuencode a")
    },
    "lzma with an odd dictionary": "lzma --lzma1=dict=96KiB < root/payload > out",
}


@pytest.mark.parametrize("name", BESIDE_AN_ARCHIVE)
def test_what_a_reader_would_pass_over_is_found_or_named(cuwarden, name):
    cuwarden.scan(GOOD).succeeded()
    result = cuwarden.verify(wrap(BESIDE_AN_ARCHIVE[name], FOREIGN, cuwarden.folder / "shipped"))
    assert result.status == 2 or (result.status == 1 and "unknown" in result.verdicts), result.err


def zip_that_says(field, value, everywhere):
    """`field` counts from the method, which both of a member's headers have with what follows."""
    content = bytearray(zip_of({"op.so": FOREIGN.read_bytes()}))
    for method in [8, content.rindex(b"PK\1\2") + 10][: 1 + everywhere]:
        content[method + field : method + field + len(value)] = value
    return bytes(content)


def test_zip_files_that_readers_disagree_on_are_never_clean(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    honest = zip_of({"op.so": FOREIGN.read_bytes()})
    packed = honest[35 : honest.rindex(b"PK\1\2")]
    as_if_stored = struct.pack("<H4x3I", 0, zlib.crc32(packed), len(packed), len(packed))
    with zipfile.ZipFile(cuwarden.folder / "unlisted", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "abc":
            archive.writestr(name, FOREIGN.read_bytes() if name == "b" else b"text")
        del archive.filelist[1]
    cuwarden.write("stored", zip_that_says(0, as_if_stored, everywhere=False))
    cuwarden.write("empty", zip_that_says(14, bytes(4), everywhere=True))
    for name in ("unlisted", "stored", "empty"):
        assert cuwarden.verify(name).status == 2, name


def test_hard_links_in_a_squashfs_image_are_read_once(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    links = "head -c 2M /dev/urandom >> root/payload && seq 499 | xargs -I@ ln root/payload root/@"
    wrap(f"{links} && {SQUASH}", FOREIGN, cuwarden.folder / "image")
    result = cuwarden.verify("image", "--exclude", "1")
    assert (result.status, result.verdicts) == (1, ["unknown"] * 499)
