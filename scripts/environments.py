"""Virtual environments in the checkout, made on demand with nothing but Python and pip."""

import hashlib
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = {
    "paddle": ["paddlepaddle==3.3.1", "setuptools"],
    "paddle2": ["paddlepaddle==2.6.2", "numpy<2", "setuptools", "seqeval"],
    "torch": ["torch==2.13.0", "numpy", "pytorch-crf", "timm", "transformers"],
    "distrax": ["distrax==0.1.9"],
    "openvino": ["--no-deps", "openvino==2026.5.1", "numpy"],  # Without its telemetry package.
}


def environment(name, requirements):
    """The Python of `ROOT/name`, with these pip arguments installed."""
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can say so)
        sys.exit(f"paddlejax needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    folder = ROOT / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted = repr(requirements).encode()
    if any(argument.startswith(".") for argument in requirements):
        wanted += (ROOT / "pyproject.toml").read_bytes()
    stamp = folder / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if not (python.exists() and stamp.exists()):
        print(f"Setting up {name} ...", file=sys.stderr, flush=True)
        if not python.exists():
            # The pip that runs this script may be the only one: some systems lack ensurepip.
            venv.create(folder, with_pip=_has_ensurepip(), symlinks=os.name != "nt")
        has_own_pip = subprocess.call([python, "-c", "import pip"], stderr=subprocess.DEVNULL) == 0
        pip = (
            [python, "-m", "pip"]
            if has_own_pip
            else [sys.executable, "-m", "pip", "--python", python]
        )
        if subprocess.call(
            [*pip, "install", "--quiet", *requirements], cwd=ROOT, stdout=sys.stderr
        ):
            sys.exit(f"pip could not set up {folder}.")
        stamp.touch()
    return python


def project(extra):
    """The Python of `.venv`, with the checkout and this extra installed."""
    return environment(".venv", ["--editable", f".[{extra}]"])


def lower_bounds() -> list[str]:
    """Everything that users install with paddlejax, pinned to the oldest version allowed."""
    import tomllib  # An old Python gets as far as `environment`, which says that it is too old.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = [*project["dependencies"], *extras["hub"], *extras["text"], *extras["train"]]
    return [re.sub(r">=([^,]+).*", r"==\1", requirement) for requirement in needed]


def peer(name):
    """The Python of an environment that holds one peer, and nothing of ours."""
    return environment(f".venv-{name}", PEERS[name])


def _has_ensurepip():
    return (
        subprocess.call(
            [sys.executable, "-m", "ensurepip", "--version"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        == 0
    )
