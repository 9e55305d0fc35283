"""The work behind `paddlejax train` and `predict`. The command line is its public face.

`train` reads a data set (`data/`), builds the jitted `step` from a `classifier` and a `recipe`,
runs it in the `loop`, and writes the run's folder (`results/`). Imports go one way: from the
modules here to `data/`, to `results/`, to `runtime/`.
"""

__all__: list[str] = []
