"""The dense layer with a packed 2:4 weight."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas import Packed24, pack_2_4, sparse_matmul, unpack_2_4
from kernels_pallas._internal import is_2_4
from paddlejax._core.checks import check_count
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn._layer import Layer
from paddlejax.nn._linear import Linear
from paddlejax.nn._parameters import value_of
from paddlejax.nn.functional._linear import add_bias

Model = TypeVar("Model", bound=nnx.Module)
_VALUES = "packed_v1.values"


class _Arrays(Layer):
    def __init__(self, packed: Packed24) -> None:
        self.values = nnx.Param(packed.values, **{AXES_TAG: None})
        self.positions = nnx.Variable(packed.positions)


class SparseLinear(Layer):
    """`Linear` by `kernels_pallas.sparse_matmul`, with a 2:4 weight in little over half the bytes.

    It starts as zeros, for `io.set_state_dict` to fill. `pack_sparse` makes one of a pruned
    `Linear`. Its keys are `packed_v1.values`, `packed_v1.positions` and `bias`, so they name the
    version of the layout. The values can be trained, and the positions stay.

    Args:
        in_features, out_features: The sizes of the weight.
        bias_attr: False for no bias.
        dtype: That of the parameters.

    >>> layer = SparseLinear(8, 2)
    >>> layer(jnp.ones((3, 8))).shape, layer.weight.shape
    ((3, 2), (8, 2))
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        bias_attr: bool | None = None,
        dtype: DTypeLike = jnp.float32,
    ) -> None:
        check_count("in_features", in_features)
        check_count("out_features", out_features)
        self.in_features = in_features
        self.packed_v1 = _Arrays(pack_2_4(jnp.zeros((in_features, out_features), dtype)))
        zeros = nnx.Param(jnp.zeros(out_features, dtype))
        self.bias = nnx.data(None if bias_attr is False else zeros)

    @property
    def weight(self) -> jax.Array:
        """A dense copy, `[in, out]`."""
        return unpack_2_4(self._packed())

    def forward(self, x: ArrayLike) -> jax.Array:
        return add_bias(sparse_matmul(x, self._packed()), value_of(self.bias))

    def _packed(self) -> Packed24:
        arrays = self.packed_v1
        return Packed24(arrays.values[...], arrays.positions[...], self.in_features, version=1)


def pack_sparse(model: Model, *, like: Mapping[str, Any] | None = None) -> Model:
    """A copy of a model in which each `Linear` with a 2:4 weight is a `SparseLinear`.

    A layer stays as it is if it has under four inputs, is of a subclass, or shares its weight with
    another. The copy shares the other arrays. Call this outside `jit`.

    To load a packed model's state dict, pass it as `like`. The layers that it holds packed are then
    the ones replaced, whatever their weights, by ones that `io.set_state_dict` must fill.

    >>> model = Linear(4, 1, rngs=nnx.Rngs(0))
    >>> model.weight[...] = jnp.array([[0.0], [5.0], [0.0], [7.0]])
    >>> packed = pack_sparse(model)
    >>> type(packed).__name__, packed(jnp.ones(4)).tolist()
    ('SparseLinear', [12.0])
    """
    if not isinstance(model, nnx.Module):
        raise TypeError(f"model must be an NNX module, got a {type(model).__name__}.")
    model = nnx.clone(model)
    modules = [module for _, module in nnx.iter_modules(model)]
    owners = Counter(id(x) for module in modules for x in vars(module).values())

    def replaced(path: tuple[Any, ...], layer: Any) -> Any:
        if type(layer) is not Linear:
            return layer
        weight = layer.weight.get_value()
        if like is not None:
            if ".".join([*map(str, path), _VALUES]) not in like:
                return layer
        elif len(weight) < 4 or id(weight) in tied or not is_2_4(weight):
            return layer
        sparse = nnx.eval_shape(lambda: SparseLinear(*weight.shape, dtype=weight.dtype))
        if like is None:
            sparse.packed_v1 = _Arrays(pack_2_4(weight))
        sparse.bias = layer.bias
        return sparse

    linears = [module for module in modules if type(module) is Linear]
    tied = {id(x.weight.get_value()) for x in linears if owners[id(x.weight)] > 1}
    return nnx.recursive_map(replaced, model)


def unpack_sparse(model: Model) -> Model:
    """A copy in which each `SparseLinear` is a `Linear` again."""

    def replaced(_: Any, layer: Any) -> Any:
        if not isinstance(layer, SparseLinear):
            return layer
        weight = layer.weight
        dense = nnx.eval_shape(lambda: Linear(len(weight), weight.shape[1], rngs=nnx.Rngs(0)))
        dense.weight.set_value(weight)
        dense.bias = layer.bias
        return dense

    return nnx.recursive_map(replaced, model)
