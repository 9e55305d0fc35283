"""What both sides of the round trip build alike."""

import numpy as np

STEPS = 4  # In each of the three legs.
RESNETS = ("resnet18", "resnet50")
DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()  # noqa: SIM905


def network(nn, **rngs):
    """The first convolution is too narrow to prune."""
    return nn.Sequential(
        nn.Conv2D(3, 8, 3, bias_attr=False, **rngs),
        nn.BatchNorm2D(8),
        nn.ReLU(),
        nn.Conv2D(8, 4, 2, **rngs),
        nn.Flatten(),
        nn.Linear(16, 5, **rngs),
    )


def batch(step):
    random = np.random.RandomState(step)
    return random.standard_normal((8, 3, 5, 5)).astype(np.float32), random.randint(0, 5, 8)


def learning_rate(step):
    """Paddle's `StepDecay(0.1, 3, 0.5)`."""
    return 0.1 * 0.5 ** (step // 3)


def arrays():
    """One of each dtype that Paddle has, and of each odd shape."""
    values = np.arange(-3, 9).reshape(3, 4) * 1.5
    odd = {"scalar": np.array(2.5), "empty": np.zeros((0, 3)), "fortran": values.T}
    return {dtype: abs(values).astype(dtype) for dtype in DTYPES} | odd


def check(what, ours, theirs, tolerance):
    """Print and bound the largest absolute difference between two dicts of arrays."""
    assert ours.keys() == theirs.keys(), (what, ours.keys() ^ theirs.keys())
    error = np.max([abs(np.asarray(ours[key]) - np.asarray(theirs[key])).max() for key in ours])
    print(f"  {what}: within {error:.1e}", flush=True)
    assert error <= tolerance, what
