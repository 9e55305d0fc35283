"""Layers that hold sublayers by key, or parameters."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, ClassVar, Self

from flax import nnx

from paddlejax._core.checks import listing
from paddlejax.nn._container import is_reserved
from paddlejax.nn._layer import Layer


class _Dict(Layer, MutableMapping[str, Any]):
    _kind: ClassVar[type]
    _keys: tuple[str, ...] = ()
    # Layers are told apart by identity, which a mapping's equality would undo.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise KeyError(f"Nothing is named {key!r}. The names are {listing(self._keys)}.")
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self._keys:
            self._add(key, value, self._kind)
            return
        if isinstance(key, str) and is_reserved(self, key):
            raise ValueError(f"{key!r} is a method of {type(self).__name__}. Choose another name.")
        self._add(key, value, self._kind)
        self._keys += (key,)

    def __delitem__(self, key: str) -> None:
        self[key]  # It raises for an unknown one.
        delattr(self, key)
        self._keys = tuple(other for other in self._keys if other != key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class LayerDict(_Dict):
    """A dict of layers, in the order in which they were added. Their keys start with their names.

    >>> from paddlejax import nn
    >>> layers = LayerDict({"norm": nn.LayerNorm(2), "act": nn.ReLU()})
    >>> list(layers), [name for name, _ in layers.named_parameters()]
    (['norm', 'act'], ['norm.weight', 'norm.bias'])
    """

    _kind = nnx.Module

    def __init__(
        self, sublayers: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None
    ) -> None:
        self.update(sublayers or ())

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        """Put a layer under this name, and return it."""
        self[name] = sublayer
        return sublayer


class ParameterDict(_Dict):
    """A dict of parameters, whose keys are their names.

    >>> list(ParameterDict({"gain": nnx.Param(1.0)}))
    ['gain']
    """

    _kind = nnx.Param

    def __init__(
        self, parameters: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None
    ) -> None:
        self.update(parameters or ())


class ParameterList(Layer, Sequence[Any]):
    """A list of parameters, whose keys are their positions.

    >>> [name for name, _ in ParameterList([nnx.Param(1.0)]).named_parameters()]
    ['0']
    """

    def __init__(self, parameters: Iterable[nnx.Param] | None = None) -> None:
        self._length = 0
        for parameter in parameters or ():
            self.append(parameter)

    def append(self, parameter: nnx.Param) -> Self:
        """Put a parameter at the end, and return the list."""
        self.add_parameter(str(self._length), parameter)
        self._length += 1
        return self

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(self._length)[index]]
        return getattr(self, str(range(self._length)[index]))

    def __setitem__(self, index: int, parameter: nnx.Param) -> None:
        self.add_parameter(str(range(self._length)[index]), parameter)

    def __len__(self) -> int:
        return self._length
