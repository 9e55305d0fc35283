"""Activation layers."""

from paddlejax.nn import functional
from paddlejax.nn._stateless import Stateless

# What a layer's `activation` or `act` may name.
BY_NAME = {
    name: getattr(functional, name)
    for name in functional.__all__
    if getattr(functional, name).__module__
    in (functional.relu.__module__, functional.softsign.__module__)
}


class ReLU(Stateless):
    """`functional.relu` as a layer.

    >>> import jax.numpy as jnp
    >>> ReLU()(jnp.array([-2.0, 3.0])).tolist()
    [0.0, 3.0]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.relu)


class ReLU6(Stateless):
    """`functional.relu6` as a layer.

    >>> import jax.numpy as jnp
    >>> ReLU6()(jnp.array([-2.0, 8.0])).tolist()
    [0.0, 6.0]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.relu6)


class LeakyReLU(Stateless):
    """`functional.leaky_relu` as a layer.

    >>> import jax.numpy as jnp
    >>> LeakyReLU(negative_slope=0.25)(jnp.array([-2.0, 3.0])).tolist()
    [-0.5, 3.0]
    """

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(functional.leaky_relu, negative_slope=negative_slope)


class ELU(Stateless):
    """`functional.elu` as a layer.

    >>> import jax.numpy as jnp
    >>> ELU()(jnp.array([-1.0, 3.0])).tolist()
    [-0.6321..., 3.0]
    """

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(functional.elu, alpha=alpha)


class SELU(Stateless):
    """`functional.selu` as a layer.

    >>> import jax.numpy as jnp
    >>> SELU()(jnp.array([-100.0, 1.0])).tolist()
    [-1.758..., 1.0507...]
    """

    def __init__(
        self,
        scale: float = 1.0507009873554805,
        alpha: float = 1.6732632423543772,
        name: str | None = None,
    ) -> None:
        super().__init__(functional.selu, scale=scale, alpha=alpha)


class GELU(Stateless):
    """`functional.gelu` as a layer.

    >>> import jax.numpy as jnp
    >>> GELU()(jnp.array([-1.0, 1.0])).tolist()
    [-0.1586..., 0.8413...]
    """

    def __init__(self, approximate: bool = False, name: str | None = None) -> None:
        super().__init__(functional.gelu, approximate=approximate)


class Silu(Stateless):
    """`functional.silu` as a layer. XLA decides what is done `inplace`.

    >>> import jax.numpy as jnp
    >>> Silu()(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7310...]
    """

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(functional.silu)


class Swish(Stateless):
    """`functional.swish` as a layer.

    >>> import jax.numpy as jnp
    >>> Swish()(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7310...]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.swish)


class Mish(Stateless):
    """`functional.mish` as a layer.

    >>> import jax.numpy as jnp
    >>> Mish()(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.865...]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.mish)


class Sigmoid(Stateless):
    """`functional.sigmoid` as a layer.

    >>> import jax.numpy as jnp
    >>> Sigmoid()(jnp.array([0.0, 1.0])).tolist()
    [0.5, 0.7310...]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.sigmoid)


class LogSigmoid(Stateless):
    """`functional.log_sigmoid` as a layer.

    >>> import jax.numpy as jnp
    >>> LogSigmoid()(jnp.array([-200.0, 0.0])).tolist()
    [-200.0, -0.6931...]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.log_sigmoid)


class Tanh(Stateless):
    """`functional.tanh` as a layer.

    >>> import jax.numpy as jnp
    >>> Tanh()(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.7615...]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.tanh)


class Softplus(Stateless):
    """`functional.softplus` as a layer.

    >>> import jax.numpy as jnp
    >>> Softplus()(jnp.array([0.0, 30.0])).tolist()
    [0.6931..., 30.0]
    """

    def __init__(self, beta: float = 1.0, threshold: float = 20.0, name: str | None = None) -> None:
        super().__init__(functional.softplus, beta=beta, threshold=threshold)


class Hardtanh(Stateless):
    """`functional.hardtanh` as a layer.

    >>> import jax.numpy as jnp
    >>> Hardtanh()(jnp.array([-2.0, 0.5])).tolist()
    [-1.0, 0.5]
    """

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(functional.hardtanh, min=min, max=max)


class Hardsigmoid(Stateless):
    """`functional.hardsigmoid` as a layer.

    >>> import jax.numpy as jnp
    >>> Hardsigmoid()(jnp.array([0.0, 4.0])).tolist()
    [0.5, 1.0]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.hardsigmoid)


class Hardswish(Stateless):
    """`functional.hardswish` as a layer.

    >>> import jax.numpy as jnp
    >>> Hardswish()(jnp.array([0.0, 1.0])).tolist()
    [0.0, 0.6666...]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.hardswish)


class Softmax(Stateless):
    """`functional.softmax` as a layer.

    >>> import jax.numpy as jnp
    >>> Softmax()(jnp.array([7.0, 7.0])).tolist()
    [0.5, 0.5]
    """

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(functional.softmax, axis=axis)


class LogSoftmax(Stateless):
    """`functional.log_softmax` as a layer.

    >>> import jax.numpy as jnp
    >>> LogSoftmax()(jnp.array([-200.0, 0.0])).tolist()
    [-200.0, 0.0]
    """

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(functional.log_softmax, axis=axis)


class CELU(Stateless):
    """`functional.celu` as a layer.

    >>> import jax.numpy as jnp
    >>> CELU(2.0)(jnp.array([-100.0, 3.0])).tolist()
    [-2.0, 3.0]
    """

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(functional.celu, alpha=alpha)


class Hardshrink(Stateless):
    """`functional.hardshrink` as a layer.

    >>> import jax.numpy as jnp
    >>> Hardshrink()(jnp.array([0.25, -2.0])).tolist()
    [0.0, -2.0]
    """

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(functional.hardshrink, threshold=threshold)


class Softshrink(Stateless):
    """`functional.softshrink` as a layer.

    >>> import jax.numpy as jnp
    >>> Softshrink()(jnp.array([0.25, -2.0])).tolist()
    [0.0, -1.5]
    """

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(functional.softshrink, threshold=threshold)


class Tanhshrink(Stateless):
    """`functional.tanhshrink` as a layer.

    >>> import jax.numpy as jnp
    >>> Tanhshrink()(jnp.array([0.0, 20.0])).tolist()
    [0.0, 19.0]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.tanhshrink)


class Softsign(Stateless):
    """`functional.softsign` as a layer.

    >>> import jax.numpy as jnp
    >>> Softsign()(jnp.array([-1.0, 3.0])).tolist()
    [-0.5, 0.75]
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(functional.softsign)


class ThresholdedReLU(Stateless):
    """`functional.thresholded_relu` as a layer.

    >>> import jax.numpy as jnp
    >>> ThresholdedReLU()(jnp.array([0.5, 3.0])).tolist()
    [0.0, 3.0]
    """

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(functional.thresholded_relu, threshold=threshold, value=value)
