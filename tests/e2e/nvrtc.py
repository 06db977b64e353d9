"""Compiles with NVRTC: nvrtc.py LIBRARY SOURCE OUTPUT OPTION..."""

import ctypes
import sys
from pathlib import Path


def compile_source(library, source, name, kind, options):
    """Returns the cubin or the PTX, as `kind` says."""
    for builtins in Path(library).parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(str(library))
    program = ctypes.c_void_p()
    created = nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.encode(), name.encode(), 0, None, None
    )
    assert created == 0
    arguments = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    assert nvrtc.nvrtcCompileProgram(program, len(options), arguments) == 0
    size = ctypes.c_size_t()
    assert nvrtc[f"nvrtcGet{kind.upper()}Size"](program, ctypes.byref(size)) == 0
    output = ctypes.create_string_buffer(size.value)
    assert nvrtc[f"nvrtcGet{kind.upper()}"](program, output) == 0
    return output.raw


if __name__ == "__main__":
    source, output = Path(sys.argv[2]), Path(sys.argv[3])
    output.write_bytes(
        compile_source(
            sys.argv[1], source.read_text(), source.name, output.suffix[1:], sys.argv[4:]
        )
    )
