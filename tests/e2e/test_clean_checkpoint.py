"""Checkpoints that are wrong. tests/machine has the real CRIU."""

import struct

import pytest

PAGE = 4096


def list_of(path, size):
    """CRIU's files.img with one regular file, whose size is below 128."""
    file = bytes([6 << 3 | 2, len(path), *path, 8 << 3, size])
    entry = bytes([3 << 3 | 2, len(file), *file])
    return struct.pack("<QI", 0x5630313854564319, len(entry)) + entry


NO_DRIVER = list_of(b"/bin/sh", 1)


@pytest.mark.parametrize(
    "files, words",
    [
        ({}, "is no checkpoint"),
        ({"files.img": b"something else"}, "not CRIU's list of files"),
        ({"files.img": NO_DRIVER[:-1]}, "cut short"),
        ({"files.img": list_of(b"/gone/libcuda.so.1", 7)}, "name that file with --driver"),
        ({"files.img": NO_DRIVER}, "page server"),
        ({"files.img": NO_DRIVER, "pages-1.img": bytes(PAGE + 1)}, "does not hold plain pages"),
    ],
)
def test_a_checkpoint_that_cannot_be_cleaned_is_refused_and_unchanged(
    cuwarden, driver, files, words
):
    folder = cuwarden.folder / "images"
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    cuwarden("clean-checkpoint", folder, "--driver", driver).refused(2, words)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == files
