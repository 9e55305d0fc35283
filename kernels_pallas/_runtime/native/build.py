"""Compiling the library. It imports only the standard library, since packaging runs it too."""

import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parents[1]
OBJECTS = PACKAGE.parent / "build" / "native"  # In a checkout.
PACKAGED = HERE / "kernels.so"  # In a wheel; or else a note that says why not.
WHY_NOT_PACKAGED = HERE / "unbuilt.txt"

# From the most basic. The linker keeps the first copy of a template that several of them use.
INSTRUCTION_SETS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {
        "avx2": ("-mavx2", "-mfma"),
        "avx512": ("-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mfma"),
    },
    "aarch64": {"neon": ()},
}
ARCHITECTURE = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
_FLAGS = (
    "-std=c++17",
    "-O2",
    "-Wall",
    "-Wextra",
    "-ffp-contract=off",
    "-fPIC",
    "-fvisibility=hidden",
    "-pthread",
)
_DOOR, _PORTABLE = HERE / "ffi.cc", HERE / "call.cc"


class BuildError(Exception):
    """Why there is no library."""


class Toolchain(NamedTuple):
    """A compiler, which by default is `$CXX`, with any flags of its own."""

    command: tuple[str, ...] = tuple(shlex.split(os.environ.get("CXX") or "c++"))
    architecture: str = ARCHITECTURE

    def link(self, door: Path, result: Path, *flags: str, headers: Path | None = None) -> None:
        """Build the kernels, and `door` with these further `headers`, into `result`."""
        if self.architecture not in INSTRUCTION_SETS:
            raise BuildError(f"it has no kernels for {self.architecture}")
        kernels = sorted(set(PACKAGE.rglob("*.cc")) - {_DOOR, _PORTABLE})
        included = ("-isystem", str(headers)) if headers else ()
        units: list[tuple[Path, Sequence[str]]] = [(door, included), (_PORTABLE, ())]
        for name, extensions in INSTRUCTION_SETS[self.architecture].items():
            units += [(source, (f"-DISA={name}", *extensions)) for source in kernels]
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            objects = list(threads.map(lambda unit: self._compile(*unit), units))
        self._run(result, *flags, *map(str, objects))

    def _compile(self, source: Path, flags: Sequence[str]) -> Path:
        """Objects are kept under a digest of all that goes into them."""
        folders = [PACKAGE, *(Path(flag) for flag in flags if not flag.startswith("-"))]
        headers = sorted(header for folder in folders for header in folder.rglob("*.h"))
        settings = [*self.command, *(flag for flag in flags if flag.startswith("-"))]
        result = OBJECTS / f"{source.stem}-{_digest([source, *headers], settings)}.o"
        if not result.exists():
            self._run(result, "-c", f"-I{PACKAGE}", *flags, str(source))
        return result

    def _run(self, result: Path, *arguments: str) -> None:
        try:
            result.parent.mkdir(parents=True, exist_ok=True)
            # Whole or absent, since other processes may be building too.
            with tempfile.TemporaryDirectory(dir=result.parent) as folder:
                unfinished = Path(folder, result.name)
                command = [self.command[0], *_FLAGS, *self.command[1:], *arguments]
                subprocess.run([*command, "-o", unfinished], check=True, capture_output=True)
                unfinished.replace(result)
        except OSError as error:
            raise BuildError(f"it could not be built with {self.command[0]}: {error}") from error
        except subprocess.CalledProcessError as error:
            said = error.stderr.decode(errors="replace")
            raise BuildError(f"{self.command[0]} failed to build it:\n{said}") from error


def library_path(jaxlib_version: str = "oldest") -> Path:
    """Where a checkout keeps the library of its present sources, for this jaxlib and later."""
    sources = sorted([*PACKAGE.rglob("*.cc"), *PACKAGE.rglob("*.h")])
    return OBJECTS / f"kernels-{_digest(sources, [ARCHITECTURE])}-{jaxlib_version}.so"


def build_library(result: Path, xla_headers: Path) -> None:
    Toolchain().link(_DOOR, result, "-shared", headers=xla_headers)


def _digest(files: Iterable[Path], settings: Sequence[str]) -> str:
    parts = [repr([*_FLAGS, *settings]).encode(), *(file.read_bytes() for file in files)]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
