"""When a convolution goes to oneDNN, which only some builds of jaxlib hold."""

import platform
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

from paddlejax.nn import functional as F
from tests.support import processes
from tests.support.helpers import normal


@pytest.mark.skipif(
    (platform.system(), platform.machine(), jax.default_backend()) != ("Linux", "x86_64", "cpu")
    or jax.__version_info__ < (0, 12, 1),
    reason="this jaxlib may lack oneDNN",
)
def test_onednn_takes_all_three_passes_unless_exported_or_switched_off(monkeypatch):
    def gradient():
        return jax.jit(jax.grad(lambda x, w: jnp.sin(F.conv2d(x, w)).sum(), (0, 1)))

    inputs = normal(2, 3, 9, 9), normal(4, 3, 3, 3)
    assert gradient().lower(*inputs).as_text().count("__onednn$convolution") == 3
    assert "__onednn" not in jax.export.export(gradient())(*inputs).mlir_module()
    monkeypatch.setenv("PADDLEJAX_ONEDNN", "0")
    assert "__onednn" not in gradient().lower(*inputs).as_text()


def test_convolution_on_a_new_backend_with_more_threads():
    program = """
import jax, jax.extend.backend, numpy as np
from paddlejax.nn import functional as F
x, w = np.ones((8, 16, 32, 32), "f"), np.ones((16, 16, 3, 3), "f")
gradient = jax.jit(jax.grad(lambda w, x: F.conv2d(x, w, padding=1).sum()))
print(np.array(gradient(w, x)).max())
jax.extend.backend.clear_backends()
jax.config.update("jax_num_cpu_devices", 64)
print(np.array(gradient(w, x)).max())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], env=processes.environment())
    assert printed.split() == [b"8192.0"] * 2
