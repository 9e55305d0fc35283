"""Set up an environment and run the tests. Other arguments go to pytest."""

import argparse
import subprocess
import sys

import environments

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--versions",
        choices=["oldest", "newest"],
        help="use .venv-oldest or .venv-newest; on the newest no kernel test may skip",
    )
    options, arguments = parser.parse_known_args()
    if options.versions == "oldest":
        python = environments.environment(".venv-oldest", ["-e", ".[dev]", *environments.OLDEST])
    elif options.versions == "newest":
        if sys.version_info < (3, 12):
            parser.error("the newest jax needs Python 3.12 or later")
        python = environments.environment(".venv-newest", ["--upgrade", "-e", ".[dev]"])
        arguments.append("--no-kernel-skips")
    else:
        python = environments.project("dev")
    pytest = [python, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses=4", "--dist=loadfile"]
    sys.exit(subprocess.call([*pytest, *arguments], cwd=environments.ROOT))
