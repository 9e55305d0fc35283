"""Every op that we run, a theme a file. Importing them fills `table.TABLE`."""

from paddlejax.inference._ops import (  # noqa: F401
    activations,
    boxes,
    constants,
    elementwise,
    images,
    indexing,
    layers,
    reductions,
    shapes,
    suppression,
)
