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
        ("paddle", "paddle_initializers"),
        ("paddle", "paddle_losses"),
        ("paddle", "paddle_spatial"),
        ("paddle", "paddle_optimizers"),
        ("paddle", "paddle_ports"),
        ("paddle", "paddle_inference"),
        ("paddle", "paddle_program_files"),
        ("torch", "torch_pretrained"),
        ("torch", "torch_decoders"),
        ("paddle2", "paddle2_tagging"),
        ("torch", "bert_tokens"),
        ("torch", "torch_sgd"),
        (None, "mpmath_grid"),
        (None, "mpmath_members"),
    ]:
        python = environments.peer(peer) if peer else environments.project("dev")
        command = [python, "-m", f"scripts.fixtures.{module}"]
        subprocess.run(command, cwd=environments.ROOT, check=True)
