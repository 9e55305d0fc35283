"""What the Transformer's encoder and decoder share."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas import Implementation
from paddlejax._core.checks import check_choice, check_count
from paddlejax.nn._activation import BY_NAME
from paddlejax.nn._attention import MultiHeadAttention
from paddlejax.nn._container import LayerList
from paddlejax.nn._dropout import Dropout
from paddlejax.nn._layer import Layer
from paddlejax.nn._linear import Linear
from paddlejax.nn._norm import LayerNorm
from paddlejax.nn._parameters import Attr

Activation: TypeAlias = str | Callable[[jax.Array], jax.Array]
Attrs: TypeAlias = Attr | Sequence[Attr]


@dataclasses.dataclass(frozen=True)
class _Initializers:
    """Those of each part of a layer. All compare equal, so none causes a retrace."""

    weights: Sequence[Attr] = dataclasses.field(compare=False)
    biases: Sequence[Attr] = dataclasses.field(compare=False)


class Block(Layer):
    """Attentions and then a feed-forward network. Part `i` has a `norm{i}` and a `dropout{i}`."""

    _attentions: ClassVar[tuple[str, ...]]
    self_attn: MultiHeadAttention

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: Activation = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        layer_norm_eps: float = 1e-5,
        *,
        implementation: Implementation | None = None,
        interpret: bool = False,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        check_count("d_model", d_model)
        check_count("nhead", nhead)
        check_count("dim_feedforward", dim_feedforward)
        if not callable(activation):
            check_choice("activation", activation, BY_NAME)
            activation = BY_NAME[activation]
        parts = range(1, len(self._attentions) + 2)
        weights = _each("weight_attr", weight_attr, len(parts))
        biases = _each("bias_attr", bias_attr, len(parts))

        def linear(inputs: int, outputs: int) -> Linear:
            return Linear(inputs, outputs, weights[-1], biases[-1], dtype=dtype, rngs=rngs)

        def dropping(p: float) -> Dropout:
            return Dropout(p, rngs=rngs if p else None)

        self.activation, self.normalize_before = activation, normalize_before
        self._initializers = _Initializers(weights, biases)
        for name, weight, bias in zip(self._attentions, weights, biases, strict=False):
            attention = MultiHeadAttention(
                d_model,
                nhead,
                dropout if attn_dropout is None else attn_dropout,
                weight_attr=weight,
                bias_attr=bias,
                implementation=implementation,
                interpret=interpret,
                dtype=dtype,
                rngs=rngs,
            )
            setattr(self, name, attention)
        self.linear1 = linear(d_model, dim_feedforward)
        second = linear(dim_feedforward, d_model)  # A seed's weights depend on the order of draws.
        self.dropout = dropping(dropout if act_dropout is None else act_dropout)
        self.linear2 = second
        for part in parts:
            setattr(self, f"norm{part}", LayerNorm(d_model, layer_norm_eps, dtype=dtype))
        for part in parts:
            setattr(self, f"dropout{part}", dropping(dropout))

    def _entering(self, part: int, x: jax.Array) -> jax.Array:
        return getattr(self, f"norm{part}")(x) if self.normalize_before else x

    def _leaving(self, part: int, x: jax.Array, result: jax.Array) -> jax.Array:
        x += getattr(self, f"dropout{part}")(result)
        return x if self.normalize_before else getattr(self, f"norm{part}")(x)

    def _attend(
        self, part: int, x: jax.Array, *keys: ArrayLike, cache: Any, **masks: Any
    ) -> tuple[jax.Array, Any]:
        attention = getattr(self, self._attentions[part - 1])
        result = attention(self._entering(part, x), *keys, cache=cache, **masks)
        attended, cache = (result, None) if cache is None else result
        return self._leaving(part, x, attended), cache

    def _feed_forward(self, x: jax.Array) -> jax.Array:
        part = len(self._attentions) + 1
        hidden = self.activation(self.linear1(self._entering(part, x)))
        return self._leaving(part, x, self.linear2(self.dropout(hidden)))

    def _drawn_anew(self, rngs: nnx.Rngs) -> Self:
        layer, projections = nnx.clone(self), ("q_proj", "k_proj", "v_proj", "out_proj")
        parts = [(getattr(layer, name), projections) for name in self._attentions]
        for part, (owner, names) in enumerate([*parts, (layer, ("linear1", "linear2"))]):
            attrs = self._initializers.weights[part], self._initializers.biases[part]
            for name in names:
                weight = getattr(owner, name).weight
                inputs, outputs = weight.shape
                setattr(owner, name, Linear(inputs, outputs, *attrs, dtype=weight.dtype, rngs=rngs))
        for _, module in nnx.iter_modules(layer):
            if isinstance(module, Dropout) and module.rngs is not None:
                module.rngs = rngs["dropout"].fork()
        return layer


class Stack(Layer):
    """Blocks like a first one, under `layers`, and perhaps a last `norm`."""

    def __init__(self, first: Block, num_layers: int, norm: Any, rngs: nnx.Rngs | None) -> None:
        check_count("num_layers", num_layers)
        if rngs is None:
            total = first.linear1.weight[...].sum(dtype=jnp.float32)
            rngs = nnx.Rngs(jax.random.key(jax.lax.bitcast_convert_type(total, jnp.uint32)))
        others = [first._drawn_anew(rngs) for _ in range(num_layers - 1)]
        self.layers, self.num_layers = LayerList([first, *others]), num_layers
        self.norm = norm

    def _through(self, x: ArrayLike, *arguments: Any, cache: Any, **masks: Any) -> Any:
        if cache is not None and (hasattr(cache, "_fields") or len(cache) != len(self.layers)):
            raise ValueError(f"cache must be a list of {len(self.layers)}, as from gen_cache.")
        x, caches = jnp.asarray(x), []
        for depth, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *arguments, **masks)
            else:
                x, extended = layer(x, *arguments, cache[depth], **masks)
                caches.append(extended)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


def capacity_option(capacity: int | None) -> dict[str, Any]:
    """A subclass's `gen_cache` need not take a `capacity`, unless it is given one."""
    return {} if capacity is None else {"capacity": capacity}


def _each(name: str, attr: Attrs, parts: int) -> Sequence[Attr]:
    if not isinstance(attr, Sequence) or isinstance(attr, str):
        return (attr,) * parts
    if len(attr) != parts:
        several = "a pair" if parts == 2 else "three"
        raise ValueError(f"{name} must be one value or {several}, got {len(attr)} values.")
    return attr
