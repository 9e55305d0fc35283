"""The operation, alone or with the batch norm after it, and the choice of back end."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from kernels_pallas._batch_norm.api import batch_norm
from kernels_pallas._batch_norm.xla import Norm, Normalized
from kernels_pallas._convolution import adjoint, cpu, plain
from kernels_pallas._runtime import dispatch
from kernels_pallas._windows import Windows


class Convolution(NamedTuple):
    """The cross-correlation that is still to be computed:

        y[n, i, o] = bias[o] + sum over j, c of x[n, pixel(i, j), c] weight[o, c, j]

    Attributes:
        x: `[batch, *windows.image, in]`.
        weight: `[out, in / groups, *windows.kernel]`, in the dtype of `x`.
        bias: `[out]`, or None.
        windows: Which pixel each kernel position `j` of each window `i` reads. Padding reads 0.
        groups: The number of runs of channels that are convolved apart from each other.
    """

    x: jax.Array
    weight: jax.Array
    bias: jax.Array | None
    windows: Windows
    groups: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.shape[0], *self.windows.output, self.weight.shape[0]

    @property
    def dtype(self) -> jnp.dtype:
        return jnp.result_type(*jax.tree.leaves(self[:3]))

    def output(self) -> jax.Array:
        if self.windows.rank == 3 and self.x.dtype != bool and dispatch.on_cpu(*self[:3]):
            y = adjoint.of_volumes(self.x, self.weight, windows=self.windows, groups=self.groups)
            return (y if self.bias is None else y + self.bias).astype(self.dtype)
        return self._natively(None, None, None)[0] if self._is_native() else plain.convolve(*self)

    def normalized(
        self, norm: Norm, residual: jax.Array | None, activation: str | None
    ) -> Normalized:
        """`batch_norm(self.output(), ...)`, with no pass over memory that can be spared."""
        if self._is_native(norm, residual):
            return self._natively(norm, residual, activation)
        return batch_norm(self.output(), norm, residual, activation)

    def _is_native(self, *others: object) -> bool:
        return (
            self.windows.rank <= 2 and self.x.dtype != bool and dispatch.on_cpu(*self[:3], *others)
        )

    def _natively(
        self, norm: Norm | None, residual: jax.Array | None, activation: str | None
    ) -> Normalized:
        options = {"windows": self.windows, "groups": self.groups, "activation": activation}
        y, moments = cpu.convolution(*self[:3], norm, residual, **options)
        return y.astype(self.dtype), moments
