"""Builds the wheel, with libferry.so from this checkout. That takes Go and a C compiler."""

import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent.parent


class BuildWithLibrary(build_py):
    """Puts the library beside the package's modules."""

    def run(self) -> None:
        """Copy the modules, and build the library."""
        if not shutil.which("go"):
            raise SystemExit("ferry: building the wheel needs Go, but there is no go on PATH")
        super().run()
        package = ROOT / "python/src/ferry" if self.editable_mode else Path(self.build_lib, "ferry")
        subprocess.run([ROOT / "capi/build", package], check=True)


class ForAnyPython(bdist_wheel):
    """The library is loaded by ctypes, so the wheel depends on the platform alone."""

    def get_tag(self) -> tuple[str, str, str]:
        """Return the wheel's Python, ABI and platform."""
        return "py3", "none", super().get_tag()[2]


class Binary(Distribution):
    """A distribution that holds machine code."""

    def has_ext_modules(self) -> bool:
        """Have the package installed as one that does."""
        return True


setup(
    version=".".join(re.findall(r"#define FERRY_VERSION_\w+ (\d+)", (ROOT / "capi/ferry.h").read_text())),
    package_data={"ferry": ["py.typed"]},
    distclass=Binary,
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": ForAnyPython},
)
