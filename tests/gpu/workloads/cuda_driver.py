"""Calls into libcuda without any framework."""

import ctypes


class DriverError(Exception):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"{name} answered with error {status}")
        self.status = status


def call(name: str, *arguments: object) -> None:
    status = getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)
    if status != 0:
        raise DriverError(name, status)


def first_device() -> ctypes.c_int:
    call("cuInit", 0)
    device = ctypes.c_int()
    call("cuDeviceGet", ctypes.byref(device), 0)
    return device
