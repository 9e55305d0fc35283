"""Record real Paddle's and torch's answers into `tests/fixtures`, each in its own environment."""

import subprocess

import environments

if __name__ == "__main__":
    for peer, module in [
        ("paddle", "paddle_transforms"),
        ("paddle", "paddle_layers"),
        ("paddle", "paddle_resnets"),
        ("torch", "torch_sgd"),
    ]:
        command = [environments.peer(peer), "-m", f"scripts.fixtures.{module}"]
        subprocess.run(command, cwd=environments.ROOT, check=True)
