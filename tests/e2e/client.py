"""What the tests' workloads use to call the driver, through ctypes."""

import ctypes
import functools
import mmap
import os
import struct
import sys  # noqa: F401 (for the workloads)

from formats import elf_sections, fatbin_offsets

WRAPPER_MAGIC = 0x466243B1
RUNTIME_TABLE_ID = bytes.fromhex("6bd5fb6c5bf4e74a8987d93912fd9df9")
INNER_TABLE_ID = bytes.fromhex("a5987389dd8f6b4bbddbc24bf650aa18")
FILE_TABLE_ID = bytes.fromhex("b44508b6294f114ba461119a2747eebe")
Call = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 8)
alive = []


@functools.cache
def cuda():
    driver = ctypes.CDLL("libcuda.so.1")
    if "SIMULATED_GPU_CARD" in os.environ:
        set_up(driver)
    return driver


def set_up(driver):
    context = ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0


def read(name):
    with open(name, "rb") as file:
        return file.read()


def symbol(name, library=None):
    return ctypes.cast((library or cuda())[name], ctypes.c_void_p).value


def call(address, *arguments):
    return Call(address)(*arguments, *[None] * (8 - len(arguments)))


def handle():
    return ctypes.byref(ctypes.c_void_p())


def load(module, api="cuModuleLoadData"):
    return call(symbol(api), handle(), module)


def load_with_each(find, names, path):
    """Hands the file to each load call, whose address `find` gives."""
    for name in names:
        by_path = name in ("cuModuleLoad", "cuLibraryLoadFromFile")
        print(call(find(name), handle(), path.encode() if by_path else read(path)))


def look_up(get_proc_address, name, version=12000):
    address = ctypes.c_void_p()
    assert call(get_proc_address, name.encode(), ctypes.byref(address), version) == 0
    return address.value


def export_table(name=RUNTIME_TABLE_ID):
    table = ctypes.POINTER(ctypes.c_size_t)()
    assert cuda().cuGetExportTable(ctypes.byref(table), name) == 0
    return table


def load_by_inner_functions(path):
    inner = export_table(INNER_TABLE_ID)
    slots = {"cuModuleLoad": 18, "data": 19, "options": 20, "fatbin": 21, "library": 678}
    slots["cuLibraryLoadFromFile"] = 679
    load_with_each(lambda name: inner[slots[name]], slots, path)
    print(call(export_table(FILE_TABLE_ID)[2], handle(), path.encode()))


def place(content):
    alive.append(ctypes.create_string_buffer(content))
    return ctypes.addressof(alive[-1])


def wrapper(fatbin, prelinked=None):
    if prelinked is None:
        return place(struct.pack("<IIQQ", WRAPPER_MAGIC, 1, fatbin, 0))
    listed = place(struct.pack(f"<{len(prelinked) + 1}Q", *prelinked, 0))
    return place(struct.pack("<IIQQ", WRAPPER_MAGIC, 2, fatbin, listed))


def forbid(address):
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), mmap.PAGESIZE, 0) == 0


def map_file(path):
    """Private and read-only, as a library's modules are."""
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    with open(path, "rb") as file:
        size = ctypes.c_size_t(os.fstat(file.fileno()).st_size)
        return libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), None)


def patch(address):
    """Flips a bit in a read-only page."""
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE) == 0
    ctypes.c_uint8.from_address(address).value ^= 1
    assert ctypes.CDLL(None).mprotect(page, mmap.PAGESIZE, mmap.PROT_READ) == 0


def before_a_hole(content):
    """Places the bytes so that the next one cannot be read."""
    size = -(-len(content) // mmap.PAGESIZE) * mmap.PAGESIZE
    alive.append(mmap.mmap(-1, size + mmap.PAGESIZE))
    alive[-1][size - len(content) : size] = content
    end = ctypes.addressof(ctypes.c_char.from_buffer(alive[-1])) + size
    forbid(end)
    return end - len(content)


def registered_wrappers(path):
    """Opens a library, and gives the wrappers that the CUDA runtime would pass to the driver."""
    with open(path, "rb") as file:
        sections = elf_sections(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    if ".nvFatBinSegment" not in sections:
        return []
    segment = sections[".nvFatBinSegment"]
    # A handle from dlopen points at the link map, which starts with the load address.
    base = ctypes.c_size_t.from_address(ctypes.CDLL(path)._handle).value
    places = range(base + segment.address, base + segment.address + segment.size, 8)
    return [at for at in places if ctypes.c_uint32.from_address(at).value == WRAPPER_MAGIC]


def load_mapped(path, offsets=None):
    """Loads fatbins from a library that cannot be opened here; by default, all of them."""
    with open(path, "rb") as file:
        alive.append(mapped := mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE))
    for offset in offsets or fatbin_offsets(mapped):
        load(ctypes.addressof(ctypes.c_char.from_buffer(mapped, offset)), "cuLibraryLoadData")


def start_cublas(path):
    """With CUDA_MODULE_LOADING=EAGER, its own runtime then loads all that it and cuBLASLt have."""
    assert ctypes.CDLL(path).cublasCreate_v2(handle()) == 0


def load_library(path):
    """Hands over all of a library's modules, far faster than a runtime would. Gives how many."""
    wrappers = registered_wrappers(path)
    for address in wrappers:
        load(address, "cuLibraryLoadData")
    return len(wrappers)
