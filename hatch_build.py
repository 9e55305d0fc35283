"""Builds the CPU kernels into the wheel. Without a compiler, the wheel says why it has none."""

import importlib.util
import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = runpy.run_path(f"{self.root}/kernels_pallas/_runtime/native/build.py")
        jaxlib = importlib.util.find_spec("jaxlib")
        made, packaged = build["library_path"](), build["PACKAGED"]
        try:
            if not (jaxlib and jaxlib.origin):
                raise build["BuildError"]("jaxlib's headers were missing")
            if not made.exists():
                build["build_library"](made, Path(jaxlib.origin).with_name("include"))
        except build["BuildError"] as error:
            self.app.display_warning(f"paddlejax will run without its CPU kernels: {error}")
            made, packaged = made.with_suffix(".txt"), build["WHY_NOT_PACKAGED"]
            made.parent.mkdir(parents=True, exist_ok=True)
            made.write_text(str(error), "utf-8")
        else:
            system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{system}")
        if version != "editable":
            build_data["force_include"][str(made)] = str(
                packaged.relative_to(Path(self.root).resolve())
            )
