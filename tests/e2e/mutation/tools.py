"""What NVIDIA's tools make of a module, less what they print about inert things.

Each gives a set of parts, as the model does, or None if the tool refuses the module.
"""

import functools
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import model
from .elf import INERT_NAME
from .names import numbered

# Damaged debug data can send cuobjdump into a loop that prints without end.
LIMITS = ["prlimit", "--cpu=5", "--fsize=8000000", "--as=2000000000", "--core=0"]
SECTION_ROW = re.compile(rb" +\w+ +\w+ +(\w+) +(\w+ +\w+ +\S+ +\w+) +\w+ +\w+ (.*)", re.S)
SYMBOL_ROW = re.compile(rb"^ +(\w+) +(\w+ +\w+ +\w+ +\w+) +\w+     (.*?) *$", re.M)
# Objects move with the length of an assertion's path, so only the model compares these sections.
DATA_NAME = re.compile(rb"(\.nv\.merc)?\.nv\.global\.init")
HEADING = re.compile(rb"\n\n(?:\.section )?(?=\.(?:nv|text|debug_|rel|note|symtab|strtab|shstr))")


def is_left_out(name, listing):
    return INERT_NAME.fullmatch(name) or (DATA_NAME.fullmatch(name) and b"assertFile_" in listing)


def elf_listing(text):
    """cuobjdump's, with names for indexes. The model compares the links between sections."""
    head, *blocks = HEADING.split(text)
    first, *rows = head.strip().split(b"\n")
    kept = [re.sub(rb"(ABI=8.*flags=0x)\w+(\w{6})", rb"\1\2", first)]
    for row in filter(None, map(SECTION_ROW.fullmatch, rows)):
        if not is_left_out(row[3], text):
            kept.append(b" ".join(row.group(2, 3) if b"TAB" in row[2] else row.groups()))
    symbols = {}
    for block in blocks:
        if block.startswith(b".symtab"):
            for index, fields, name in SYMBOL_ROW.findall(block):
                symbols[index] = name
                if name.startswith(b"assert"):
                    kept.append(name)
                elif name not in (b"", b"(null)") and not INERT_NAME.fullmatch(name):
                    kept.append(fields + name)
        elif not is_left_out(block.split()[0], text):
            kept.append(block.strip())
    bank = re.compile(rb"(?<=EIATTR_PARAM_CBANK\n\tFormat:\tEIFMT_SVAL\n\tValue:\t)\w+")
    return numbered(bank.sub(lambda index: symbols.get(index[0], b"?"), b"\n".join(kept)))


@functools.lru_cache
def entry_listing(text):
    head, body = text.split(b"\n\n", 1)
    settings = re.findall(rb"^(?:arch|code version|host|compile_size) = .*", head, re.M)
    options = model.options_meaning(b"".join(re.findall(rb"^ptxasOptions = (.*)", head, re.M)))
    image = model.ptx_meaning(body) if head.startswith(b"ptx") else elf_listing(body)
    return repr((settings, options, image))


@dataclass
class Tools:
    cuobjdump_path: Path
    nvdisasm_path: Path
    ptxas_path: Path
    folder: Path

    def run(self, module, kind, *command):
        source, output = self.folder / f"module.{kind}", self.folder / "output"
        source.write_bytes(module)
        with output.open("wb") as file:
            done = subprocess.run([*LIMITS, *command, source], stdout=file, stderr=subprocess.PIPE)
        return output.read_bytes() if done.returncode == 0 else None

    def cuobjdump(self, module, kind):
        text = self.run(module, kind, self.cuobjdump_path, "-all", "-elf", "-ptx")
        if not text:
            return None
        if kind == "cubin":
            return {elf_listing(text)}
        return {entry_listing(entry) for entry in text.split(b"\nFatbin ")[1:]}

    def nvdisasm(self, module, kind):
        text = self.run(module, kind, self.nvdisasm_path)
        if not text:
            return None
        blocks = text.split(b"\n//--------------------- ")
        kept = b"\n".join(b for b in blocks if not is_left_out(b.split()[0], text))
        # Labels are numbered across all sections, and debug data adds some of its own.
        return {numbered(b" ".join(re.sub(rb"\.L_(x_)?\d+:?", b"", kept).split()))}

    def ptxas(self, module, kind):
        target = re.search(rb"\.target\s+(sm_\w+)", b" ".join(model.ptx_meaning(module)))
        cubin = self.folder / "compiled.cubin"
        command = [self.ptxas_path, "-arch", target[1].decode(), "-o", cubin]
        # For a debug target, debug data decides which registers are kept apart for the debugger.
        if self.run(re.sub(rb",\s*debug\b", b"", module, count=1), kind, *command) is None:
            return None
        return {model.loaded_meaning(cubin.read_bytes())}
