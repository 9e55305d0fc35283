"""Check the CPU kernels under sanitizers, and for NEON in an emulator. See its `--help`."""

import subprocess
import sys

import environments

if __name__ == "__main__":
    command = [environments.project("dev"), "-m", "scripts.checks.native.check", *sys.argv[1:]]
    sys.exit(subprocess.call(command, cwd=environments.ROOT))
