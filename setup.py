"""Builds the Cython kernels. Everything else is declared in pyproject.toml."""

import os
import platform
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

KERNELS = Path("kernels/fastbandit_kernels")
CORES = os.cpu_count() or 1
# FASTBANDIT_CHECKED=1 adds bounds checks and AddressSanitizer, and builds every vector width from
# baseline instructions, so that any CPU can test them all.
CHECKED = bool(os.environ.get("FASTBANDIT_CHECKED"))
SANITIZE = ["-fsanitize=address", "-g", "-O1", "-DEMULATE_VECTORS", "-Wno-psabi"] if CHECKED else []

# Never -ffast-math, which deletes NaN checks, nor -march=native: wheels run on any CPU.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv", *SANITIZE]
# The vector loops rely on inlining to turn a model's width into a constant.
INLINE = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
VECTOR_BUILDS = {
    "loops_baseline": [INLINE, "-DLANES=2"],
    "loops_avx2": [INLINE, "-DLANES=4", "-mavx2", "-mfma"],
    "loops_avx512": [INLINE, "-DLANES=8", "-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"],
}
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def extension(source: Path) -> Extension:
    numpy_root = Path(numpy.get_include()).parent
    samples = "variates cimport" in source.read_text("utf-8")  # NumPy's own samplers
    flags = [f for f in VECTOR_BUILDS.get(source.stem, []) if not (CHECKED and f.startswith("-m"))]
    return Extension(
        f"fastbandit_kernels.{source.stem}",
        [str(source)],
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags,
        extra_link_args=SANITIZE,
        library_dirs=[str(numpy_root.parent / "random/lib"), str(numpy_root / "lib")],
        libraries=["npyrandom", "npymath", "m"] if samples else ["m"],
    )


sources = [s for s in sorted(KERNELS.glob("*.pyx")) if IS_X86 or CHECKED or "avx" not in s.stem]
setup(
    packages=[*find_packages(include=["fastbandit", "fastbandit.*"]), "fastbandit_kernels"],
    package_dir={"fastbandit_kernels": str(KERNELS)},
    package_data={"": ["py.typed", "*.pyi"]},
    include_package_data=False,
    ext_modules=cythonize(
        [extension(source) for source in sources],
        include_path=["kernels"],
        build_dir="build/checked" if CHECKED else "build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "binding": False,  # plain method descriptors are the cheapest to call
            "auto_pickle": False,
            "embedsignature": True,
            "embedsignature.format": "clinic",
        },
    ),
    options={"build_ext": {"parallel": CORES}},
)
