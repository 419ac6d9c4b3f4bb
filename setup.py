"""Builds the C kernels. Everything else is in pyproject.toml."""

import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup

# The buffer protocol joined the stable ABI in 3.11, so 3.10 gets a build of its own. So does
# each free-threaded Python, which that ABI does not cover.
ABI3 = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")

setup(
    ext_modules=[
        Extension(
            "torchrecords._kernels._native",
            sources=sorted(glob("torchrecords/_kernels/native/*.c")),
            depends=sorted(glob("torchrecords/_kernels/native/*.h")),
            libraries=["z"],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
            # Fused multiply-adds would make resized pixels depend on the processor.
            extra_compile_args=["-O3", "-fvisibility=hidden", "-ffp-contract=off"],
            py_limited_api=ABI3,
            optional=True,  # Without a compiler the Python twins run.
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
