"""Objects that are pytrees by subclassing."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import numpy as np

_Layout = tuple[tuple[str, ...], tuple[tuple[str, Hashable], ...]]

if TYPE_CHECKING:
    default = property
else:

    class default:
        """A property that a subclass may replace by assignment, as in `self.mean = mean`."""

        def __init__(self, getter):
            self._getter, self.__doc__ = getter, getter.__doc__

        def __get__(self, instance, owner=None):
            return self if instance is None else self._getter(instance)


class Pytree:
    """Attributes are the leaves, except those that a class or its bases name in `static_fields`."""

    static_fields: ClassVar[tuple[str, ...]] = ()
    _static: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(cls.static_fields, str):
            raise TypeError(f"{cls.__name__}.static_fields must be a tuple of names, not a string.")
        declared = (vars(base).get("static_fields", ()) for base in cls.__mro__)
        cls._static = frozenset(name for names in declared for name in names)
        jax.tree_util.register_pytree_with_keys(
            cls, cls._flatten_with_keys, cls._unflatten, cls._flatten
        )

    def _flatten(self) -> tuple[list[Any], _Layout]:
        fields = vars(self)
        names = sorted(fields)
        dynamic = tuple(name for name in names if name not in self._static)
        static = tuple((name, fields[name]) for name in names if name in self._static)
        return [fields[name] for name in dynamic], (dynamic, static)

    def _flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], _Layout]:
        leaves, layout = self._flatten()
        return list(zip(map(jax.tree_util.GetAttrKey, layout[0]), leaves, strict=True)), layout

    @classmethod
    def _unflatten(cls, layout: _Layout, leaves: Iterable[Any]) -> Self:
        # JAX also builds pytrees around placeholders, so no constructor may run.
        rebuilt = object.__new__(cls)
        vars(rebuilt).update(zip(layout[0], leaves, strict=True))
        vars(rebuilt).update(layout[1])
        return rebuilt

    def _replace(self, **fields: Any) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **fields)
        return copy

    def __repr__(self) -> str:
        fields = (
            f"{name.lstrip('_')}={_describe(value)}"
            for name, value in vars(self).items()
            if value is not None and not (name == "name" and value == type(self).__name__)
        )
        return f"{type(self).__name__}({', '.join(fields)})"


def _describe(value: Any) -> str:
    if not isinstance(value, jax.Array | np.ndarray):
        return repr(value)
    if value.shape or isinstance(value, jax.core.Tracer):
        return f"{value.dtype}{list(value.shape)}"
    return str(value)
