"""ResNet-20 and ResNet-18 with one block, to compile fast.

In a process of its own: `python -m` this, then a module and its arguments.
"""

import contextlib
import runpy
import sys
from unittest import mock

from paddlejax.models import _resnet


@contextlib.contextmanager
def one_block():
    depths = dict.fromkeys((18, 20), (_resnet._BasicBlock, (1,)))
    # `--init` tells a ResNet by its count of layers, which is 4 here.
    with (
        mock.patch.dict(_resnet._DEPTHS, depths),
        mock.patch("paddlejax.training.initial.depth_of", return_value=20),
    ):
        yield


if __name__ == "__main__":
    del sys.argv[0]
    with one_block():
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
