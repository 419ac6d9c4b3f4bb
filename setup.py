"""Builds the C kernels. Everything else is in pyproject.toml."""

import os
import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# The buffer protocol joined the stable ABI in 3.11, so 3.10 gets a build of its own. So does
# each free-threaded Python, which that ABI does not cover.
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
ABI3 = sys.version_info >= (3, 11) and not FREE_THREADED

# Fused multiply-adds would make resized pixels depend on the processor. MSVC makes none unasked.
GCC_FLAGS = ["-O3", "-ffp-contract=off"]
FLAGS = {
    "unix": [*GCC_FLAGS, "-fvisibility=hidden"],
    # On Windows, gcc takes the stack to be aligned for AVX2's vectors, and it is not.
    "mingw32": [*GCC_FLAGS, "-Wa,-muse-unaligned-vector-move"],
    "msvc": ["/std:c11"],
}


class BuildKernels(build_ext):
    def build_extension(self, extension):
        compiler = self.compiler.compiler_type
        extension.extra_compile_args = FLAGS.get(compiler, GCC_FLAGS)
        extension.libraries = ["zlib" if compiler == "msvc" else "z"]
        if sys.platform == "win32":
            conda = os.path.join(sys.base_prefix, "Library")  # Windows itself has no zlib.
            extension.include_dirs.append(os.path.join(conda, "include"))
            extension.library_dirs.append(os.path.join(conda, "lib"))
            if FREE_THREADED:  # Python's headers for Windows serve both kinds.
                extension.define_macros.append(("Py_GIL_DISABLED", "1"))
        super().build_extension(extension)


setup(
    ext_modules=[
        Extension(
            "torchrecords._kernels._native",
            sources=sorted(glob("torchrecords/_kernels/native/*.c")),
            depends=sorted(glob("torchrecords/_kernels/native/*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
            py_limited_api=ABI3,
            optional=True,  # Without a compiler the Python twins run.
        )
    ],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
