"""Layers that join other layers."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias

from flax import nnx

from paddlejax._core.checks import listing
from paddlejax.nn._fusion import in_turn
from paddlejax.nn._layer import Held, Layer

_Step: TypeAlias = Callable[..., Any]
_Entry: TypeAlias = tuple[str | None, _Step]  # With no name, a layer goes by its position.


class LayerList(nnx.List, Layer):
    """A list of layers. Their keys start with their position, as in `0.weight`.

    None keeps a position free.

    >>> from paddlejax import nn
    >>> layers = LayerList([nn.ReLU()])
    >>> len(layers.append(nn.Tanh()))
    2
    """

    def __init__(self, sublayers: Iterable[_Step] | None = None) -> None:
        super().__init__()
        self._names: tuple[str, ...] = ()
        self._hold([(None, layer) for layer in (() if sublayers is None else sublayers)])

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in self._names)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return getattr(self, self._names[self._position(index)])

    def __setitem__(self, index: Any, layer: Any) -> None:
        entries = self._entries()
        if isinstance(index, slice):
            entries[index] = [(None, one) for one in layer]
        else:
            position = self._position(index)
            entries[position] = entries[position][0], layer
        self._hold(entries)

    def __delitem__(self, index: Any) -> None:
        entries = self._entries()
        del entries[index if isinstance(index, slice) else self._position(index)]
        self._hold(entries)

    def insert(self, index: int, layer: _Step) -> Self:  # type: ignore[override]
        entries = self._entries()
        entries.insert(index, (None, layer))
        return self._hold(entries)

    def append(self, layer: _Step) -> Self:  # type: ignore[override]
        return self.extend([layer])

    def extend(self, layers: Iterable[_Step]) -> Self:  # type: ignore[override]
        return self._hold([*self._entries(), *((None, layer) for layer in layers)])

    def add_sublayer(self, name: str, sublayer: Held) -> Held:
        """Put a layer at the end under this name, or in the place of the one that has the name."""
        step: Any = sublayer
        if name in self._names:
            self[name] = step
        else:
            self._hold([*self._entries(), (name, step)])
        return sublayer

    def _is_gap(self, layer: Any) -> bool:
        return layer is None

    def _position(self, index: Any) -> int:
        if not isinstance(index, str):
            return operator.index(index)
        if index not in self._names:
            raise KeyError(f"No layer is named {index!r}. The names are {listing(self._names)}.")
        return self._names.index(index)

    def _entries(self) -> list[_Entry]:
        return [
            (None if name == str(position) else name, getattr(self, name))
            for position, name in enumerate(self._names)
        ]

    def _hold(self, entries: list[_Entry]) -> Self:
        """Set what changes anew, because `nnx.List` leaves a deleted layer's arrays behind."""
        names = tuple(str(i) if name is None else name for i, (name, _) in enumerate(entries))
        wanted = {name: layer for name, (_, layer) in zip(names, entries, strict=True)}
        kept = {n for n in self._names if n in wanted and wanted[n] is getattr(self, n)}
        held, seen = set(self._names), set()
        for position, (name, (_, layer)) in enumerate(zip(names, entries, strict=True)):
            if not (callable(layer) or isinstance(layer, nnx.Module) or self._is_gap(layer)):
                kind = type(self).__name__
                raise TypeError(f"{kind} takes layers, but argument {position} is {layer!r}.")
            taken = name in seen or (name not in held and is_reserved(self, name))
            seen.add(name)
            if taken or not name:
                raise ValueError(
                    f"A layer cannot be named {name!r}. Choose a name that is not that of another"
                    " layer or of a method."
                )
        for name in held - kept:
            delattr(self, name)
        for name, layer in wanted.items():
            if name not in kept:
                is_data = isinstance(layer, nnx.Module)
                nnx.Module.__setattr__(self, name, nnx.data(layer) if is_data else layer)
        self._made = (*names, *(name for name in self._made if name not in held))
        self._names, self._length = names, len(names)
        return self

    @property
    def _pytree__has_int_keys(self) -> bool:  # type: ignore[override]
        """Whether Flax is to make integers of the positions. It cannot sort those among names."""
        return all(name == str(i) for i, name in enumerate(vars(self).get("_names", ())))

    # Flax's own, for any module: that of `nnx.List` takes positions only.
    _graph_node_set_key = nnx.Module._graph_node_set_key


class Sequential(LayerList):
    """Layers called in turn. Their keys start with their position, or with their name.

    Names come as `(name, layer)` pairs or in one dict. A named layer is also an attribute.

    >>> import jax.numpy as jnp
    >>> from paddlejax import nn
    >>> model = Sequential(("rows", nn.Flatten()), ("squash", jnp.tanh))
    >>> model(jnp.zeros((2, 3, 4))).shape, model["rows"] is model.rows is model[0]
    ((2, 12), True)
    """

    def __init__(self, *layers: _Step | tuple[str, _Step] | Mapping[str, _Step]) -> None:
        super().__init__()
        given: Any = layers
        if len(layers) == 1 and isinstance(layers[0], Mapping) and not callable(layers[0]):
            given = layers[0].items()
        self._hold([tuple(item) if _is_named(item) else (None, item) for item in given])

    def forward(self, x: Any) -> Any:
        return in_turn(list(self), x)

    def _is_gap(self, layer: Any) -> bool:
        return False


def is_reserved(container: Layer, name: str) -> bool:
    """`Layer`'s own methods work without their names, so sublayers may take those."""
    return hasattr(container, name) and (name.startswith("_") or name not in vars(Layer))


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)
