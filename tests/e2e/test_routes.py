"""On each real driver, every load call is seen exactly once, by every route."""

import shutil

import pytest
from harness import (
    BUILD,
    FOR_ANY_DRIVER,
    FOREIGN,
    GOOD,
    INNER_CALLS,
    LOAD_CALLS,
    NOT_PERMITTED,
    Warden,
    digest_of,
    python,
)


def by_address(find, set_up=""):
    return lambda file: python(f"{set_up}\nload_with_each({find}, {LOAD_CALLS}, '{file}')")


def linked(name):
    return lambda file: [BUILD / f"tests/client-{name}", file]


def plugin(opening):
    return lambda file: python(
        f"path = b'{BUILD}/tests/libclient-plugin.so'\n{opening}.load_all(b'{file}')"
    )


def cuda_bindings(file):
    return python(f"""
        from cuda.bindings import driver
        path, image = b"{file}", read("{file}")
        for answer, _ in [
            driver.cuModuleLoad(path),
            driver.cuModuleLoadData(image),
            driver.cuModuleLoadDataEx(image, 0, [], []),
            driver.cuModuleLoadFatBinary(image),
            driver.cuLibraryLoadData(image, [], [], 0, [], [], 0),
            driver.cuLibraryLoadFromFile(path, [], [], 0, [], [], 0),
        ]:
            print(int(answer))
    """)


ROUTES = {
    "lazy": linked("lazy"),
    "now": linked("now"),
    "no-plt": linked("no-plt"),
    "ctypes-by-soname": by_address("symbol"),
    "ctypes-by-path": by_address(
        "lambda name: symbol(name, library)",
        "library = ctypes.CDLL(os.environ['LD_LIBRARY_PATH'] + '/libcuda.so.1')",
    ),
    "deepbind": plugin("ctypes.CDLL(path, os.RTLD_DEEPBIND)"),
    "proc-address": by_address("lambda name: look_up(symbol('cuGetProcAddress'), name)"),
    "proc-address-v2": by_address("lambda name: look_up(symbol('cuGetProcAddress_v2'), name)"),
    "proc-address-through-itself": by_address(
        "lambda name: look_up(last, name)",
        "older = look_up(symbol('cuGetProcAddress_v2'), 'cuGetProcAddress', 11030)\n"
        "last = look_up(older, 'cuGetProcAddress', 12000)",
    ),
    "cuda-bindings": cuda_bindings,
}


@pytest.fixture
def warden(tmp_path, each_driver):
    return Warden(tmp_path, each_driver).trust(GOOD)


@pytest.mark.parametrize("route", ROUTES)
def test_route(warden, route):
    command = ROUTES[route](GOOD)
    result = warden.run(command).succeeded()
    assert [event.get("api") for event in result.events] == LOAD_CALLS
    assert {event["module"]["digest"] for event in result.events} == {digest_of(GOOD)}
    assert result.verdicts == ["known"] * 6
    assert {event["module"]["origin"] for event in result.events} == {"path", "memory"}
    assert result.answers == warden.plain(command).answers
    assert warden.run(ROUTES[route](FOREIGN), "--enforce").answers == [NOT_PERMITTED] * 6


def test_cuda_11_private_table(warden):
    code = """
        fatbin = place(read(sys.argv[1]))
        table = export_table()
        again = export_table()
        assert ctypes.addressof(again.contents) == ctypes.addressof(table.contents)
        info = (ctypes.c_char_p * 4)()
        assert ctypes.CDLL(None).dladdr(table, info) and b"libcuda" in info[0]
        print(call(table[1], handle(), wrapper(fatbin)))
        print(call(table[6], handle(), wrapper(fatbin)))
        print(call(table[8], fatbin, handle()))
    """
    result = warden.run(python(code, GOOD)).succeeded()
    assert [event["api"] for event in result.events] == [
        f"cuGetExportTable[{n}]" for n in (1, 6, 8)
    ]
    assert result.verdicts == ["known"] * 3
    assert result.answers == warden.plain(python(code, GOOD)).answers
    assert warden.run(python(code, FOREIGN), "--enforce").answers == [NOT_PERMITTED] * 3


def test_inner_functions(warden):
    command = python("load_by_inner_functions(sys.argv[1])", FOR_ANY_DRIVER)
    result = warden.trust(FOR_ANY_DRIVER).insert_card("h100").run(command).succeeded()
    assert [event["api"] for event in result.events] == INNER_CALLS
    assert result.verdicts == ["known"] * 7
    assert result.answers == warden.plain(command).answers == [0] * 7
    assert warden.run([*command[:-1], FOREIGN], "--enforce").answers == [NOT_PERMITTED] * 7


def test_no_load_is_seen_twice_once_the_inner_table_is_hooked(warden):
    code = f"export_table(INNER_TABLE_ID); load_with_each(symbol, {LOAD_CALLS}, sys.argv[1])"
    result = (
        warden.trust(FOR_ANY_DRIVER)
        .insert_card("h100")
        .run(python(code, FOR_ANY_DRIVER))
        .succeeded()
    )
    assert ([event["api"] for event in result.events], result.answers) == (LOAD_CALLS, [0] * 6)


def test_other_calls_go_straight_to_the_driver(warden):
    code = """
        looked_up = look_up(symbol("cuGetProcAddress_v2"), "cuLaunchKernel")
        for address in symbol("cuLaunchKernel"), looked_up:
            info = (ctypes.c_char_p * 4)()
            ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info)
            print(os.path.basename(info[0].decode()))
    """
    assert warden.run(python(code)).succeeded().out.split() == ["libcuda.so.1"] * 2


def test_a_renamed_second_driver_opened_again_and_again(real):
    shutil.copy(real.trust(GOOD).driver, real.folder / "harmless.so")
    result = real.run(
        python(f"""
            import _ctypes
            load(read("{GOOD}"))
            for _ in range(12):
                other = ctypes.CDLL("./harmless.so")
                call(symbol("cuModuleLoadData", other), handle(), read("{FOREIGN}"))
                _ctypes.dlclose(other._handle)
        """)
    ).succeeded()
    assert result.verdicts == ["known"] + ["unknown"] * 12
    assert result.gaps == []


def test_a_wrapper_of_version_2_is_one_load_of_many_modules(real):
    command = python(f"""
        good, foreign = place(read("{GOOD}")), place(read("{FOREIGN}"))
        print(load(wrapper(good, [good, foreign]), "cuLibraryLoadData"))
    """)
    result = real.trust(GOOD).run(command, "--enforce")
    assert result.verdicts == ["known", "known", "unknown"]
    assert {(event["load_id"], event["action"]) for event in result.events} == {(1, "denied")}
    assert result.answers == [NOT_PERMITTED]


def test_an_entry_point_that_cannot_be_hooked_is_a_finding(standin):
    result = standin.trust(GOOD).run(python("look_up(symbol('cuGetProcAddress'), 'cuModuleLoad')"))
    assert [gap["type"] for gap in result.gaps] == ["uncovered"]
    assert "unknown version of cuModuleLoad" in result.err


def test_a_driver_in_another_link_namespace(standin):
    # NVIDIA's own library crashes under dlmopen, with or without the sensor.
    opening = (
        "libc = ctypes.CDLL(None); libc.dlmopen.restype = ctypes.c_void_p\n"
        "ctypes.CDLL('', handle=libc.dlmopen(ctypes.c_long(-1), path, os.RTLD_NOW))"
    )
    assert standin.trust(GOOD).run(plugin(opening)(GOOD)).verdicts == ["known"] * 6
