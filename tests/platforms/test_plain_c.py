"""MSVC cannot be run here, so the kernels are held to the part of C11 that it has."""

import re
import shutil
import subprocess
import sysconfig

import pytest

from tests.support import ROOT

SOURCES = sorted((ROOT / "torchrecords" / "_kernels" / "native").glob("*.[ch]"))
FOR_ONE_SYSTEM_OR_COMPILER = {"compiler.h", "ring.c", "system_posix.c", "system_windows.c"}
STANDARD_HEADERS = "errno|immintrin|limits|math|stdbool|stddef|stdint|stdlib|string|Python|zlib"
NOT_IN_MSVC = re.compile(
    rf"""\b__(?!VA_ARGS__|m256i|m128i)\w+ | \b(_Atomic|atomic_\w+|typeof|ssize_t|off_t)\b
    | \#include\ <(?!({STANDARD_HEADERS})\.h>).*
    | (?<!long\ )\blong\b(?!\ long) | \b\d+[uU]?[lL]\b""",  # A long has 32 bits on Windows.
    re.VERBOSE,
)


def extensions_in(source):
    code = re.sub(r'/\*.*?\*/|"[^"\n]*"', "", source, flags=re.DOTALL)
    return [found[0] for found in NOT_IN_MSVC.finditer(code)]


@pytest.mark.parametrize(
    "line", ["__builtin_clz(x)", "#include <unistd.h>", "long n;", "1ul << 40", "ssize_t got"]
)
def test_what_msvc_lacks_is_noticed(line):
    assert len(extensions_in(f"/* a long __comment */ long long n; {line}")) == 1


def test_no_kernel_names_a_builtin_or_a_header_of_one_system():
    shared = [path for path in SOURCES if path.name not in FOR_ONE_SYSTEM_OR_COMPILER]
    found = {path.name: extensions_in(path.read_text("utf-8")) for path in shared}
    assert len(found) > 30
    assert {name: words for name, words in found.items() if words} == {}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_fallbacks_are_standard_c():
    flags = ["-std=c11", "-Wpedantic", "-Wvla", "-Wpointer-arith", "-DPORTABLE", "-fsyntax-only"]
    sources = [path for path in SOURCES if path.suffix == ".c" and "windows" not in path.name]
    command = ["gcc", *flags, "-isystem", sysconfig.get_path("include"), *sources]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    warnings = [line for line in printed.splitlines() if "warning:" in line]
    # Python's tables of slots hold functions as `void *`, which every compiler allows.
    assert [line for line in warnings if "function pointer" not in line] == []
