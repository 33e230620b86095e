"""The simulator rests on two things that NVIDIA does not document."""

import re
import struct

import pytest
from client import ARCHITECTURE, check, compile_file, cu


@pytest.fixture(scope="module")
def compiled():
    return compile_file("cooperation.cu", f"-arch={ARCHITECTURE}", "-lineinfo", "--ptxas-options=-v")


def section(image, name):
    (table,), (count, names) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<HH", image, 60)
    headers = [struct.unpack_from("<I20xQQ", image, table + 64 * index) for index in range(count)]
    for label, start, size in headers:
        if image.startswith(name + b"\0", headers[names][1] + label):
            return image[start : start + size]
    raise KeyError(name)


def words(ptx):
    """Everything but comments and debug directives."""
    return re.sub(r"(?m)//.*|^\s*\.(loc|file)\s.*", "", ptx.split(".section")[0]).split()


def test_lineinfo_embeds_the_ptx(compiled):
    image, ptx, _ = compiled
    embedded = section(image, b".nv_debug_ptx_txt").replace(b"\0", b"\n").decode()
    assert "fma.rn.f32" in embedded
    assert words(embedded) == words(ptx)


def test_register_counts_are_the_assemblers(gpu, compiled):
    image, _, log = compiled
    module = check(cu.cuModuleLoadData(image))
    reported = re.findall(r"(?s)Compiling entry function '(\w+)'.*?Used (\d+) registers", log)
    assert reported
    for name, count in reported:
        function = check(cu.cuModuleGetFunction(module, name.encode()))
        assert check(cu.cuFuncGetAttribute(cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS, function)) == int(count)
