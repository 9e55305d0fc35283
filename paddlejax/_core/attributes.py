"""What a `ParamAttr` says of a parameter, as layers write it and transformations read it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from paddlejax._core.checks import check_number, is_inexact
from paddlejax._core.paths import PyTree, boxes_by_path, leaves_by_path


@dataclass(frozen=True)
class L1Decay:
    """A regularizer that adds `coeff * sign(p)` to the gradient of a parameter `p`.

    >>> L1Decay(1e-4)
    L1Decay(coeff=0.0001)
    """

    coeff: float = 0.0

    def __post_init__(self) -> None:
        check_number("coeff", self.coeff, 0)


@dataclass(frozen=True)
class L2Decay:
    """A regularizer that adds `coeff * p` to the gradient of a parameter `p`.

    >>> L2Decay(1e-4)
    L2Decay(coeff=0.0001)
    """

    coeff: float = 0.0

    def __post_init__(self) -> None:
        check_number("coeff", self.coeff, 0)


@dataclass(frozen=True)
class Attributes:
    """Each field is a key of a Variable's metadata, which lacks those left at the default."""

    learning_rate: float = 1.0
    regularizer: L1Decay | L2Decay | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True
    paddle_name: str | None = None

    def __post_init__(self) -> None:
        check_number("A parameter's learning_rate", self.learning_rate, 0)
        if not isinstance(self.regularizer, L1Decay | L2Decay | None):
            raise TypeError(
                f"A parameter's regularizer is an L1Decay or an L2Decay, got {self.regularizer!r}."
            )


ORDINARY = Attributes()
_REGULARIZERS = {"L1Decay": L1Decay, "L2Decay": L2Decay}


class AttributedState(NamedTuple):
    """A transformation's state, with the `ParamAttr` settings that it read at `init`.

    Variables show their metadata to `init` only. Each parameter that has any setting is a line of
    JSON among the keys of `attributes`, where it stays static under `jit` and needs no special
    support from a checkpoint library. With no such parameter there is no wrapper.

    >>> from flax import nnx
    >>> from paddlejax.optimizer import sgd
    >>> state = sgd(0.1).init({"w": nnx.Param(1.0, trainable=False)})
    >>> isinstance(state, AttributedState), state.attributes
    (True, {'{"path": "w", "trainable": false}': None})
    """

    attributes: dict[str, None]
    inner_state: Any


def attributes_by_path(tree: PyTree) -> dict[str, Attributes]:
    """The attributes of each NNX Variable that has any."""
    found = {}
    for path, box in boxes_by_path(tree).items():
        metadata = box.get_metadata() if hasattr(box, "get_metadata") else {}
        given = {f.name: metadata[f.name] for f in fields(Attributes) if f.name in metadata}
        if given and (attributes := Attributes(**given)) != ORDINARY:
            found[path] = attributes
    return found


def trained_leaves(params: PyTree) -> dict[str, Any]:
    """The leaves that an optimizer moves: real or complex, and not frozen."""
    attributes = attributes_by_path(params)
    return {
        path: leaf
        for path, leaf in leaves_by_path(params).items()
        if is_inexact(leaf) and attributes.get(path, ORDINARY).trainable
    }


def with_attributes(state: Any, attributes: Mapping[str, Attributes]) -> Any:
    """`state`, in an `AttributedState` if there are any attributes."""
    lines = sorted(_encoded(path, own) for path, own in attributes.items())
    return AttributedState(dict.fromkeys(lines), state) if lines else state


def split_attributes(state: Any) -> tuple[Any, dict[str, Attributes]]:
    """The inverse of `with_attributes`."""
    if not isinstance(state, AttributedState):
        return state, {}
    return state.inner_state, dict(map(_decoded, state.attributes))


def _encoded(path: str, attributes: Attributes) -> str:
    own = {name: x for name, x in vars(attributes).items() if x != getattr(ORDINARY, name)}
    if "learning_rate" in own:
        own["learning_rate"] = float(attributes.learning_rate)
    if (regularizer := attributes.regularizer) is not None:
        own["regularizer"] = type(regularizer).__name__, float(regularizer.coeff)
    return json.dumps({"path": path, **own}, default=bool)  # NumPy's flags are all that is left.


def _decoded(line: str) -> tuple[str, Attributes]:
    own = json.loads(line)
    if "regularizer" in own:
        kind, coeff = own["regularizer"]
        own["regularizer"] = _REGULARIZERS[kind](coeff)
    return own.pop("path"), Attributes(**own)
