"""The device and the compiler of torch's workloads."""

import torch

_options = {}


def start(platform, compiled):
    if not (platform == "cpu" or (platform == "gpu" and torch.cuda.is_available())):
        raise RuntimeError(f"this torch has no {platform}")
    torch.set_default_device("cuda" if platform == "gpu" else None)
    _options.update(compiled=compiled, on_gpu=platform == "gpu")


def set_precision(precision):
    """By default torch multiplies matrices in float32 and convolves in TF32."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"


def compiled(function):
    """`function` itself in the eager worker."""
    if not _options["compiled"]:
        return function
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def wait(_):
    if _options["on_gpu"]:
        torch.cuda.synchronize()


def to_numpy(tensor):
    return tensor.detach().cpu().numpy()
