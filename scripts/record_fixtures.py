"""Record the answers of real Paddle, torch and mpmath into `tests/fixtures`."""

import subprocess

import environments

if __name__ == "__main__":
    for peer, module in [
        ("paddle", "paddle_transforms"),
        ("paddle", "paddle_layers"),
        ("paddle", "paddle_attention"),
        ("paddle", "paddle_resnets"),
        ("paddle", "paddle_files"),
        ("paddle", "paddle_distributions"),
        ("paddle", "paddle_modules"),
        ("torch", "torch_pretrained"),
        ("torch", "torch_decoders"),
        ("paddle2", "paddle2_tagging"),
        ("torch", "bert_tokens"),
        ("torch", "torch_sgd"),
        (None, "mpmath_grid"),
    ]:
        python = environments.peer(peer) if peer else environments.project("dev")
        command = [python, "-m", f"scripts.fixtures.{module}"]
        subprocess.run(command, cwd=environments.ROOT, check=True)
