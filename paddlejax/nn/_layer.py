"""The base of all layers."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import _references, _state_dict, _walk, initializer
from paddlejax.nn._parameters import Attr, Initializer, parameter

Held = TypeVar("Held")


class _Buffer(nnx.Variable):
    """State that no optimizer trains."""


class _UnsavedBuffer(_Buffer, nnx.Cache):
    """State dicts leave caches out."""


class _Training:
    """Unlike a `property`, this gives way to a sublayer that is named `training`."""

    def __get__(self, layer: Any, kind: type | None = None) -> Any:
        return self if layer is None else not getattr(layer, layer._inference_flag)


class Layer(nnx.Module):
    """Paddle's `Layer`, as an NNX module. A subclass makes its sublayers and defines `forward`.

    `training` is true until `eval()` is called, on this layer or a model around it. It is the
    opposite of NNX's `deterministic`. Sublayers, parameters and buffers are listed in the order in
    which they were made.

    Args:
        name_scope: A label, as `name` is elsewhere.
        dtype: The default of `create_parameter`.

    >>> class Scale(Layer):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.gamma = self.create_parameter([1], initializer.Constant(2.0))
    ...     def forward(self, x):
    ...         return x * self.gamma if self.training else x
    >>> layer = Scale()
    >>> layer(jnp.ones(1)).tolist(), [name for name, _ in layer.named_parameters()]
    ([2.0], ['gamma'])
    """

    deterministic = False
    training: Any = _Training()
    _inference_flag: ClassVar[str] = "deterministic"
    _parameter_dtype: DTypeLike = "float32"
    _made: tuple[str, ...] = ()  # Flax sorts the attributes of a copy.
    _collections: tuple[tuple[str, Any], ...] = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        layer = super().__new__(cls)
        vars(layer)["deterministic"] = False  # So eval() and train() give back the same structure.
        return layer

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        if jnp.dtype(dtype) != jnp.float32:
            self._parameter_dtype = jnp.dtype(dtype)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if construct := vars(cls).get("__init__"):

            @functools.wraps(construct)
            def construct_and_settle(self: Layer, *args: Any, **kwargs: Any) -> None:
                if "_is_unsettled" in vars(self):  # This is a call of super().__init__.
                    return construct(self, *args, **kwargs)
                vars(self)["_is_unsettled"] = True
                construct(self, *args, **kwargs)
                del vars(self)["_is_unsettled"]
                return self._settle()

            cls.__init__ = construct_and_settle  # type: ignore[method-assign, assignment]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Looked up on the class, since a container may have a sublayer of this name.
        return type(self).forward(self, *args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What a call of the layer computes."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward method.")

    def set_view(self, deterministic: bool | None = None) -> None:
        """The hook of `nnx.view`."""
        if deterministic is not None:
            self.deterministic = deterministic

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Attr = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        *,
        sparse_axes: tuple[int, int] | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> Any:
        """A new parameter, which becomes the layer's once it is assigned to an attribute.

        Args:
            shape: Its shape.
            attr: A `ParamAttr` or an initializer, or False for no parameter.
            dtype: Default: the layer's.
            is_bias: Start from zeros, in place of `XavierUniform`, if no initializer is given.
            default_initializer: Used unless `attr` has one.
            sparse_axes: Its input and output axes, if it is to be pruned. Default: it stays dense.
            rngs: Needed by a random initializer.

        Returns:
            An `nnx.Param`, which JAX's functions take as an array, or None.
        """
        if attr is False:
            return None
        default = initializer.Constant() if is_bias else initializer.XavierUniform()
        dtype = self._parameter_dtype if dtype is None else dtype
        options = default_initializer or default, tuple(shape), dtype, rngs
        return parameter("parameter", attr, *options, **{AXES_TAG: sparse_axes})

    def add_parameter(self, name: str, parameter: Held) -> Held:
        """Hold a parameter under this name, and return it."""
        return self._add(name, parameter, nnx.Param)

    def add_sublayer(self, name: str, sublayer: Held) -> Held:
        """Hold a layer under this name, which may have dots, and return it."""
        return self._add(name, sublayer, nnx.Module)

    def register_buffer(
        self, name: str, tensor: ArrayLike | None, persistable: bool = True
    ) -> None:
        """Hold an array that is not trained. Assigning an array to its attribute updates it.

        Args:
            name: Its attribute.
            tensor: Its first value.
            persistable: Whether state dicts have it.
        """
        kind = _Buffer if persistable else _UnsavedBuffer
        value = None if tensor is None else jnp.asarray(tensor)
        self._add(name, kind(value, **{AXES_TAG: None}), _Buffer)

    def named_children(self) -> Iterator[tuple[str, Any]]:
        """The layers that this one holds itself, with their names."""
        return iter(_walk.once((n, x) for n, x in _walk.held_by(self) if isinstance(x, nnx.Module)))

    def children(self) -> Iterator[Any]:
        """`named_children` without the names."""
        return (child for _, child in Layer.named_children(self))

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False
    ) -> Iterator[tuple[str, Any]]:
        """Every layer below this one, once, by its dotted path, parents first."""
        return iter(_walk.named(self, nnx.Module, prefix, True)[not include_self :])

    def sublayers(self, include_self: bool = False) -> list[Any]:
        """`named_sublayers` without the names."""
        return [layer for _, layer in Layer.named_sublayers(self, "", include_self)]

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """Every `nnx.Param`, once, by its key. Running statistics count as buffers."""
        return iter(_walk.named(self, nnx.Param, prefix, include_sublayers))

    def parameters(self, include_sublayers: bool = True) -> list[Any]:
        """`named_parameters` without the names."""
        return [found for _, found in _walk.named(self, nnx.Param, "", include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """Every registered buffer and running statistic, once, by its key."""
        return iter(_walk.named(self, _Buffer | nnx.BatchStat, prefix, include_sublayers))

    def buffers(self, include_sublayers: bool = True) -> list[Any]:
        """`named_buffers` without the names."""
        return [found for _, found in Layer.named_buffers(self, "", include_sublayers)]

    def apply(self, fn: Callable[[Any], object]) -> Self:
        """Call `fn` on every sublayer, children first, and then on this layer, which it returns."""
        _walk.apply_below(self, fn, set())
        return self

    def state_dict(self) -> dict[str, np.ndarray]:
        """`io.state_dict` of this layer."""
        return _state_dict.state_dict(self)

    def set_state_dict(
        self, state_dict: Mapping[str, ArrayLike], *, strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """`io.set_state_dict` of this layer."""
        return _state_dict.set_state_dict(self, state_dict, strict=strict)

    def _add(self, name: str, value: Held, kind: type) -> Held:
        if not isinstance(name, str) or not name:
            raise ValueError(f"The name must be a string that is not empty, got {name!r}.")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name} must be an nnx.{kind.__name__}, got a {type(value).__name__}.")
        setattr(self, name, value)
        return value

    def _settle(self) -> None:
        """Replace each plain collection of sublayers by their paths."""
        names = [name for name, value in vars(self).items() if _references.is_collection(value)]
        if not names or not jax.tree_util.is_tree_node(type(self)):
            return
        children, _ = jax.tree_util.flatten_one_level_with_keys(self)
        data = {jax.tree_util.keystr((key,), simple=True) for key, _ in children}
        plain = {name: vars(self).pop(name) for name in names if name not in data}
        paths = {
            id(node): path for path, node in _walk.walk(self, (), set(), into_collections=False)
        }
        for name, value in plain.items():
            if any(id(member) not in paths for member in _references.members(value)):
                raise ValueError(
                    f"{type(self).__name__}.{name} holds a layer or parameter that has no name, so"
                    " it would be neither trained nor saved. Use nn.LayerList, nn.LayerDict or"
                    " nn.ParameterList, or call add_sublayer."
                )
            entry = name, _references.as_references(value, lambda member: paths[id(member)])
            self._collections = tuple((dict(self._collections) | dict([entry])).items())

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            for own, references in self._collections:
                if own == name:
                    return _references.resolved(references, self)
            return object.__getattribute__(self, name)

        def __setattr__(self, name: str, value: Any) -> None:
            old = vars(self).get(name)
            if name == "training" and isinstance(value, bool):
                name, value = self._inference_flag, not value
            elif isinstance(old, _Buffer) and not isinstance(value, nnx.Variable):
                old.set_value(None if value is None else jnp.asarray(value))
                return
            elif isinstance(value, nnx.Module | nnx.Variable):
                if name not in self._made:
                    vars(self)["_made"] = (*self._made, name)  # Flax would inspect every name.
                value = nnx.data(value)  # It may take the place of a None.
            elif _references.is_collection(value) and jax.tree_util.is_tree_node(type(self)):
                vars(self)[name] = value
                if "_is_unsettled" not in vars(self):
                    self._settle()
                return
            super().__setattr__(name, value)
