"""Open what `to_torch` saved with transformers and timm, and compare the outputs."""

import json
import sys
from pathlib import Path

import numpy as np
import torch

from scripts.fixtures.torch_models import timm, transformers

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    errors = []
    for folder in sorted(Path(sys.argv[1]).iterdir()):
        check, config = (
            np.load(folder / "check.npz"),
            json.loads((folder / "config.json").read_text()),
        )
        if "architectures" in config:
            kind = getattr(transformers, config["architectures"][0])
            model, report = kind.from_pretrained(folder, output_loading_info=True)
            assert not report["missing_keys"], report
            logits = model.eval()(torch.tensor(check["x"])).logits
        else:
            model = timm.create_model(f"local-dir:{folder}", pretrained=True)
            logits = model.eval()(torch.tensor(check["x"]))
        errors.append(abs(logits.numpy() - check["logits"]).max() / abs(check["logits"]).max())
        print(f"{folder.name}: {type(model).__name__} differs by {errors[-1]:.0e} of the largest")
    sys.exit(0 if np.max(errors) < 1e-4 else "Some differ by more than 1e-4.")
