"""Wraps a file with the real tools that users ship software with.

Each command finds the file or folder as root/payload, and leaves a file or folder named out.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import INPUTS, TIMEOUT, need

SCRIPT = r"printf '#!/bin/sh\necho Unpacking; tail -n +4 $0 | tar x\nexit\n'"
CONTROL = r"Package: ops\nVersion: 1.2-3\nArchitecture: all\nMaintainer: m\nDescription: d\n"
SPEC = (
    r"Name: ops\nVersion: 1.2\nRelease: 3\nSummary: s\nLicense: MIT\nAutoReqProv: no\n"
    r"%%description\n%%install\ncp -r %%{_topdir}/root/payload %%{buildroot}\n%%files\n/payload\n"
)
SQUASH = "mksquashfs root out -quiet -no-progress -processors 1"
PODMAN = "podman --root $PWD/store --runroot $RUNROOT --tmpdir $PWD/tmp --storage-driver vfs"
UMOCI = "umoci init --layout out && umoci new --image out:1"


def deb(compression):
    return (
        f"mkdir -m 755 root/DEBIAN && printf '{CONTROL}' > root/DEBIAN/control"
        f" && dpkg-deb -Z{compression} -b root out"
    )


def rpm(payload):
    return (
        f"printf '{SPEC}' > ops.spec && rpmbuild -bb ops.spec -D \"_topdir $PWD\""
        f" -D '_binary_payload {payload}' -D '__os_install_post %{{nil}}' -D '_build_id_links none'"
        " && mv RPMS/*/*.rpm out"
    )


def podman(form):
    return (
        f"tar cf root.tar -C root . && {PODMAN} import -q root.tar ops"
        f" && {PODMAN} save -q --format {form} -o out ops"
    )


# These take only a file.
COMPRESSORS = {
    **{
        tool: f"{tool} -c < root/payload > out"
        for tool in (
            "gzip",
            "pigz",
            "bzip2",
            "pbzip2",
            "xz",
            "lzma",
            "lzip",
            "zstd",
            "pzstd",
            "lz4",
        )
    },
    "lz4 legacy": "lz4 -l -c < root/payload > out",
    "zstd long": "cat root/payload | zstd --long=31 -c > out",
    "compress": "compress -f -c < root/payload > out",
    "uuencode": "uuencode payload < root/payload > out",
    "uuencode base64": "uuencode -m payload < root/payload > out",
    "gzexe": "cp root/payload out && chmod +x out && gzexe out",
}
ARCHIVERS = {
    **{
        f"tar {dialect}": f"tar cf out --format={dialect} -C root payload"
        for dialect in ("gnu", "oldgnu", "pax", "ustar", "v7")
    },
    "tar sparse": "tar cSf out -C root payload",
    "tar with label": "tar cf out --label=backup -C root payload",
    "two tars": "tar cf out -C /usr/share/doc tar/copyright && tar c -C root payload >> out",
    "zip": "cd root && zip -qr - payload > ../out",
    "zip stored": "cd root && zip -qr0 ../out.zip payload && mv ../out.zip ../out",
    "zip bzip2": "cd root && zip -qr -Z bzip2 ../out.zip payload && mv ../out.zip ../out",
    "zip64": "cd root && zip -qr -fz ../out.zip payload && mv ../out.zip ../out",
    "zip from a pipe": "cd root && zip -qr - payload | cat > ../out",
    "zip with a compressed link": "ln -s payload/../payload/../payload/../payload root/link"
    " && cd root && 7z a -bd -snl -tzip ../out.zip link payload && mv ../out.zip ../out",
    **{
        f"cpio {dialect}": f"cd root && find payload | cpio --quiet -o -H {dialect} > ../out"
        for dialect in ("bin", "odc", "newc", "crc")
    },
    "7z": "cd root && 7z a -bd ../out.7z payload && mv ../out.7z ../out",
    "xar": "bsdtar cf out --format=xar -C root payload",
    "warc": "tar czf a.tgz root && bsdtar cf out --format=warc a.tgz",
    "cab": "tar cf a.tar root && gcab -cz out a.tar",
    "iso": "xorriso -as mkisofs -quiet -R -o out root",
    "iso with zisofs": "xorriso -outdev out -map root / -set_filter_r --zisofs / --",
    "ar": "tar czf a.tgz root && ar rc out /bin/true a.tgz",
    **{
        f"squashfs {name}": f"{SQUASH} -comp {name}"
        for name in ("gzip", "xz", "zstd", "lz4", "lzo", "lzma")
    },
    "squashfs of Enroot": f"{SQUASH} -comp lzo -noD -all-root",
    "squashfs in small blocks": f"{SQUASH} -b 4096 -noI -noF -always-use-fragments",
    "apptainer": "apptainer -q build out root",
    **{f"deb {name}": deb(name) for name in ("gzip", "xz", "zstd", "none")},
    **{f"rpm {name}": rpm(f"w3.{name}dio") for name in ("gz", "bz", "xz", "zst")},
    "makeself": "makeself -q root out ops true",
    "makeself xz": "makeself -q --xz root out ops true",
    "makeself bzip2": "makeself -q --bzip2 root out ops true",
    "makeself uncompressed": "makeself -q --nocomp root out ops true",
    "zipapp": "touch root/__main__.py && python3 -m zipapp -c -p /usr/bin/python3 root -o out",
    "script and zip": f"{SCRIPT} > out && cd root && zip -qr - payload | cat >> ../out",
    "script and deb": f"{deb('xz')} && mv out a.deb && {SCRIPT} | cat - a.deb > out",
    "script, program and tar": f"{SCRIPT} | cat - /bin/true > out && tar c root >> out",
    "script, program and tar of a zip": f"{SCRIPT} | cat - /bin/true > out && zip -qr a.zip root"
    " && tar c a.zip >> out",
    "text and tgz": "echo 'tail -n +2 $0 | tar xz; exit' > out && tar cz root >> out",
    "noise and zip": "seq 999 | zstd | tail -c +9 > out && zip -qr - root | cat >> out",
    "program and zip": "zip -qr a.zip root && cat /bin/true a.zip > out.zip && zip -qA out.zip"
    " && mv out.zip out",
    "program and 7z": "7z a -bd a.7z root && cat /bin/true a.7z > out",
    "7z that unpacks itself": "7z a -bd -sfx a.sfx root && mv a.sfx out",
    "program and tar.zst": "cp /bin/true out && tar c --zstd root >> out",
    "program and squashfs": f"{SQUASH} && mv out a.sqsh && cat /bin/true a.sqsh > out",
    "tgz and zip": "tar cz -C /usr/share/doc tar/copyright > out && zip -qr - root | cat >> out",
    "gzip of a tgz and a zip": "tar cz -C /usr/share/doc tar/copyright > a && zip -qr b.zip root"
    " && cat a b.zip | gzip > out",
    "program and iso": "tar czf a.tgz root && xorriso -as mkisofs -quiet -o a.iso a.tgz"
    " && cat /bin/true a.iso > out",
    "padded text and tgz": "echo exit > out && truncate -s 1k out && tar cz root >> out",
    "empty tar and tar": "tar cf out -T /dev/null && tar czf a.tgz root && tar c a.tgz >> out",
    "empty cpio and tgz": "cpio --quiet -o -H newc < /dev/null > out && tar cz root >> out",
    "tar that starts like a program": "touch MZ $'\\177ELF' && tar cf a.tar MZ root"
    " && tar cf out $'\\177ELF' a.tar",
    "zip and tgz": "zip -q - /bin/true > out && tar cz root >> out",
    **{f"podman {form}": podman(form) for form in ("docker-archive", "oci-archive")},
}
# These leave a folder.
LAYOUTS = {
    "umoci insert": f"{UMOCI} && umoci insert --rootless --image out:1 root/payload /payload",
    "umoci add-layer": f"tar cf a.tar root && {UMOCI} && umoci raw add-layer --image out:1 a.tar",
    **{f"podman {form}": podman(form) for form in ("oci-dir", "docker-dir")},
}
READABLE = COMPRESSORS | ARCHIVERS | LAYOUTS


def tools_path():
    folders = [need(INPUTS / "apptainer/bin", "Apptainer"), need(INPUTS / "upx/usr/bin", "UPX")]
    return os.pathsep.join(map(str, [os.environ["PATH"], "/usr/sbin", *folders]))


def wrap(command, payload, destination):
    """Runs one of the commands above on `payload`, and moves the outcome to `destination`."""
    # Podman refuses a long path for its run-time files.
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "root").mkdir()
        (shutil.copytree if payload.is_dir() else shutil.copy)(payload, work / "root/payload")
        env = {"PATH": tools_path(), "HOME": name, "RUNROOT": f"{name}/run", "LC_ALL": "C.UTF-8"}
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=work,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT,
            check=False,
        )
        assert done.returncode == 0, (command, done.stderr)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(work / "out", destination)
    return destination
