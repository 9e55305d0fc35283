"""The base of all layers."""

import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import _references, _state_dict, _walk, initializer
from paddlejax.nn._forward import leads_to_call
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
    _inherited_forward: ClassVar[Any] = None  # What a call runs, where `forward` leads back to it.

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        layer = super().__new__(cls)
        vars(layer)["deterministic"] = False  # So eval() and train() give back the same structure.
        return layer

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        if jnp.dtype(dtype) != jnp.float32:
            self._parameter_dtype = jnp.dtype(dtype)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "forward" in vars(cls) and leads_to_call(cls, Layer):
            cls._inherited_forward = cls._inherited_forward or super(cls, cls).forward  # type: ignore[misc]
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
        _warn_of_late_lists(self)
        # Looked up on the class, since a container may have a sublayer of this name.
        kind = type(self)
        return (kind._inherited_forward or kind.forward)(self, *args, **kwargs)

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
        start, tag = default_initializer or default, {AXES_TAG: sparse_axes}
        return parameter("parameter", attr, start, tuple(shape), dtype, rngs, **tag)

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
        """Replace the sublayers in each plain collection or function by their paths."""
        names = [name for name, value in vars(self).items() if _refers(value)]
        if not names or not jax.tree_util.is_tree_node(type(self)):
            return
        data = _data_names(self)
        plain = {name: vars(self)[name] for name in names if name not in data}
        paths = {
            id(node): path for path, node in _walk.walk(self, (), set(), into_collections=False)
        }
        for name, value in plain.items():
            members, label = _references.members(value), f"{type(self).__name__}.{name}"
            if any(id(member) not in paths and _has_state(member) for member in members):
                del vars(self)[name]
                raise ValueError(
                    f"{label} holds a layer or parameter that has no name, so it would be neither"
                    " trained nor saved. Use nn.LayerList, nn.LayerDict or nn.ParameterList, or"
                    " call add_sublayer."
                )
            if not members and not any(id(node) in paths for node in _references.captured(value)):
                continue
            if not members and hasattr(type(self), name):  # That would be found before the paths.
                warnings.warn(
                    f"{label} takes the place of a method. Under jit or grad it would still run"
                    " this layer's present weights, with no gradient. Give it a name of its own.",
                    stacklevel=3,
                )
                continue
            del vars(self)[name]
            entries = dict(self._collections) | {name: _references.as_references(value, paths)}
            self._collections = tuple(sorted(entries.items()))

    def _forget(self, name: str) -> bool:
        """Drop the paths that are kept under this name, and say whether there were any."""
        others = tuple(entry for entry in self._collections if entry[0] != name)
        if is_known := len(others) < len(self._collections):
            self._collections = others
        return is_known

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            for own, references in self._collections:
                if own == name:
                    return _references.resolved(references, self)
            return object.__getattribute__(self, name)

        def __setattr__(self, name: str, value: Any) -> None:
            old = vars(self).get(name)
            self._forget(name)
            if name == "training" and isinstance(value, bool):
                name, value = self._inference_flag, not value
            elif isinstance(old, _Buffer) and not isinstance(value, nnx.Variable):
                old.set_value(None if value is None else jnp.asarray(value))
                return
            elif isinstance(value, nnx.Module | nnx.Variable):
                # What `sow` leaves must not change the structure for good.
                if name not in self._made and not isinstance(value, nnx.Intermediate):
                    vars(self)["_made"] = (*self._made, name)  # Flax would inspect every name.
                value = nnx.data(value)  # It may take the place of a None.
            elif old is None and isinstance(value, jax.Array | np.ndarray):
                value = nnx.data(value)
            elif name == "forward" and old is None and _would_be_ignored(self, value):
                raise TypeError(
                    f"A call of {type(self).__name__} runs its class's forward, so one that is"
                    " assigned would be ignored. Define forward in a subclass, and choose there."
                )
            elif _refers(value) and jax.tree_util.is_tree_node(type(self)):
                vars(self)[name] = value
                if "_is_unsettled" not in vars(self):
                    self._settle()
                return
            super().__setattr__(name, value)

        def __delattr__(self, name: str) -> None:
            if self._forget(name):
                vars(self)[name] = None
            super().__delattr__(name)


def _refers(value: Any) -> bool:
    return _references.is_collection(value) or bool(_references.captured(value))


def _has_state(node: Any) -> bool:
    return isinstance(node, nnx.Variable) or bool(jax.tree.leaves(nnx.state(node)))


def _data_names(layer: Layer) -> set[str]:
    """The attributes that Flax takes for data."""
    children, _ = jax.tree_util.flatten_one_level_with_keys(layer)
    return {jax.tree_util.keystr((key,), simple=True) for key, _ in children}


def _warn_of_late_lists(layer: Layer) -> None:
    """Nothing tells a layer when one of its empty lists is filled, so each call looks."""
    names = [name for name, value in vars(layer).items() if _references.is_collection(value)]
    if not names or "_is_unsettled" in vars(layer) or not jax.tree_util.is_tree_node(type(layer)):
        return
    for name in set(names) - _data_names(layer):
        if any(map(_has_state, _references.members(vars(layer)[name]))):
            warnings.warn(
                f"{type(layer).__name__}.{name} was filled after __init__, so the layers in it get"
                " no gradient. Assign the whole of it at once, or use nn.LayerList.",
                stacklevel=3,
            )


def _would_be_ignored(layer: Layer, forward: Any) -> bool:
    is_alias = getattr(forward, "__func__", None) is Layer.__call__
    return callable(forward) and not is_alias and type(layer).__call__ is Layer.__call__
