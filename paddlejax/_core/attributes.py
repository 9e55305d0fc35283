"""What a `ParamAttr` says of a parameter, as layers write it and transformations read it."""

from dataclasses import dataclass, fields

from paddlejax._core.checks import check_number
from paddlejax._core.paths import PyTree, boxes_by_path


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
    """Each field is a key of a Variable's metadata, which has only those that are not the default."""

    learning_rate: float = 1.0
    regularizer: L1Decay | L2Decay | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True
    paddle_name: str | None = None


def attributes_by_path(tree: PyTree) -> dict[str, Attributes]:
    """The attributes of each NNX Variable that has any."""
    found = {}
    for path, box in boxes_by_path(tree).items():
        metadata = box.get_metadata() if hasattr(box, "get_metadata") else {}
        given = {f.name: metadata[f.name] for f in fields(Attributes) if f.name in metadata}
        if (attributes := Attributes(**given)) != Attributes():
            found[path] = attributes
    return found
