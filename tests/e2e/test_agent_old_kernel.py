"""The agent on Debian 12's Linux 6.1, the oldest that it supports, in an emulated machine."""

import json
import shutil
import subprocess
from pathlib import Path

from harness import CLIENT, FIXTURES, FOREIGN, GOOD, INPUTS, PROGRAM, TIMEOUT, need

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin LD_LIBRARY_PATH=/in CUWARDEN_BPF_LOG=1
ip link set lo up
mount -t proc none /proc && mount -t sysfs none /sys && mount -t devtmpfs none /dev
mount -t cgroup2 none /sys/fs/cgroup && mkdir /sys/fs/cgroup/job
cd /in
agent() {
  # Emptied before the fork, or the wait could read the last agent's "ready".
  : >log
  ./cuwarden agent "$@" 2>log &
  while kill -0 $! && ! grep -qx "cuwarden: ready" log; do sleep 1; done
}
echo "ring_buffer: 16MiB" >agent.yaml
agent --config agent.yaml --baselines baselines --allow-unsigned --listen off --events events \\
  --default-workload train --cgroup /sys/fs/cgroup/job --driver libcuda.so.1 --state state
for module in modules/*; do
  sh -c 'echo $$ >/sys/fs/cgroup/job/cgroup.procs && ./client $0 && ./client $0 map' $module
done >/dev/null
job() { sh -c 'echo $$ >/sys/fs/cgroup/job/cgroup.procs && ./client $0' $1 >/dev/null; }
kill -STOP $!
ln -s modules/4.fatbin link && job link && ln -sf modules/1.fatbin link
for round in 1 2 3 4; do job link; done
kill -CONT $!
kill $! && wait
tail -n 30 log; cat events
mkdir -p /usr/lib && ln libcuda.so.1 /usr/lib
agent
./client modules/4.fatbin map >/dev/null
kill $! && wait
tail -n 30 log; ./cuwarden alerts --json --severity critical; ./cuwarden inventory --json
poweroff -f
"""


def test_the_probes_and_an_agent_without_options_work_on_linux_6_1(real, tmp_path):
    kernel = need(next(INPUTS.glob("linux-6.1/boot/vmlinuz-6.1*"), None), "Linux 6.1")
    busybox = need(INPUTS / "linux-6.1/bin/busybox", "a static BusyBox")
    qemu = need(shutil.which("qemu-system-x86_64"), "QEMU")
    # Large enough that most of their pages are not mapped yet at the call.
    body = GOOD.read_bytes()[16:] * (700_000 // GOOD.stat().st_size)
    modules = {
        "1.fatbin": GOOD.read_bytes()[:8] + len(body).to_bytes(8, "little") + body,
        "2.cubin": (FIXTURES / "sm_90.cubin").read_bytes(),
        "3.ptx": (FIXTURES / "sm_90.ptx").read_bytes() + b"// filler\n" * 60001,
    }
    root = tmp_path / "root"
    for folder in ("proc", "sys", "dev", "in/baselines"):
        (root / folder).mkdir(parents=True)
    real.baseline = root / "in/baselines/train.baseline"
    real.scan(real.write_tree("root/in/modules", modules)).succeeded()
    files = {
        "bin/busybox": busybox,
        "in/cuwarden": PROGRAM,
        "in/client": CLIENT,
        "in/libcuda.so.1": real.driver,
        "in/modules/4.fatbin": FOREIGN,
    }
    for line in real.plain(["ldd", CLIENT]).out.splitlines():
        for path in (word for word in line.split() if word.startswith("/lib")):
            files[path[1:]] = Path(path)
    for name, source in files.items():
        real.write(f"root/{name}", source.read_bytes()).chmod(0o755)
    real.write("root/init", INIT).chmod(0o755)
    pack = f"find . | {busybox} cpio -o -H newc >../initrd"
    subprocess.run(pack, shell=True, cwd=root, check=True, capture_output=True)

    machine = [qemu, "-accel", "tcg", "-cpu", "max", "-m", "1536", "-nodefaults", "-no-reboot"]
    machine += ["-display", "none", "-serial", "stdio", "-kernel", kernel]
    machine += ["-initrd", tmp_path / "initrd", "-append", "console=ttyS0 quiet panic=-1"]
    console = subprocess.check_output(machine, stdin=subprocess.DEVNULL, timeout=TIMEOUT, text=True)
    events = [json.loads(line) for line in console.splitlines() if line.startswith('{"schema"')]
    seen = [event.get("verdict", event["type"]) for event in events if "status" not in event]
    # Each of the six calls, and then one from a mapping.
    assert seen[:28] == ["known"] * 21 + ["unknown"] * 7, console[-3000:]
    # Through a link that was turned afterwards, and then more than the ring has room for.
    assert seen[28:] == ["unknown"] * 6 + ["known"] * 24, console[-3000:]
    # Only here can an agent watch the whole machine.
    answers = [json.loads(line) for line in console.splitlines() if line.startswith('{"type"')]
    assert [answer["type"] for answer in answers] == ["alert", "inventory_owner"], console[-3000:]
    alert, owner = answers
    (module,) = alert["modules"]
    assert (alert["kind"], module["provenance"], owner["unlisted"]) == ("undeclared", "host", 1)
