import importlib

import pytest

import paddlejax
from tests.support.helpers import run_python


def test_transforms_load_neither_flax_nor_orbax_and_leave_the_config_alone():
    loaded = run_python("""
        import sys, jax, optax
        before = dict(jax.config.values)
        import paddlejax
        assert "paddlejax.nn" not in sys.modules
        params = {"kernel": jax.numpy.ones((4, 4))}
        paddlejax.asp.decorate(paddlejax.optimizer.momentum(0.1)).init(params)
        assert jax.config.values == before
        print(sorted({"flax", "orbax", "jax.experimental.pallas"} & sys.modules.keys()))
    """)
    assert loaded == "[]"


SUBPACKAGES = [f"paddlejax.{name}" for name in paddlejax.__all__ if name not in paddlejax._HOMES]


@pytest.mark.parametrize("name", ["paddlejax", *SUBPACKAGES, "paddlejax.nn.functional"])
def test_every_public_name_exists_and_is_documented(name):
    package = importlib.import_module(name)
    assert [public for public in package.__all__ if not getattr(package, public).__doc__] == []


def test_an_unknown_subpackage_is_an_attribute_error():
    with pytest.raises(AttributeError, match="nothing"):
        _ = paddlejax.nothing


def test_a_family_loads_alone_with_its_kl():
    loaded = run_python("""
        import sys
        from paddlejax.distribution import Laplace, kl_divergence
        assert kl_divergence(Laplace(0.0, 1.0), Laplace(0.0, 1.0)) == 0
        print(sorted({"paddlejax.distribution._families.gamma", "optax"} & sys.modules.keys()))
    """)
    assert loaded == "[]"
