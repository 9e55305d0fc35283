"""Every member of every family on a sharded batch, and under `shard_map`."""

import gc
import json

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG, Entry, is_discrete, members
from tests.support.helpers import run_python

KEY = jax.random.key(0)
ROWS = np.linspace(0.5, 2, 8).reshape(2, 4).tolist()
NOT_AFFINE = "mean variance stddev mode entropy"


def pushed(*transforms, lacks):
    def build(loc):
        return D.TransformedDistribution(D.Normal(loc, 1.0), transforms)

    return Entry(build, {"loc": ROWS}, None, lacks)


class Waiting(D.ExponentialFamily):
    def __init__(self, rate):
        self.rate = rate

    natural_parameters = property(lambda self: (-self.rate,))
    mean_carrier_measure = 0.0

    def log_normalizer(self, eta):
        return -jnp.log(-eta)

    def rsample(self, key, shape=()):
        return D.Exponential(self.rate).rsample(key, shape)


ENTRIES = CATALOG | {
    "one matrix": Entry(
        lambda loc: D.MultivariateNormal(loc, np.eye(4)), {"loc": ROWS}, None, "cdf icdf"
    ),
    "precisions": Entry(
        lambda matrix: D.MultivariateNormal(np.zeros(2), precision_matrix=matrix),
        {"matrix": [[[2.0, 0.5], [0.5, 1.0]], [[1.0, -0.3], [-0.3, 3.0]]]},
        None,
        "cdf icdf",
    ),
    "squashed": pushed(D.TanhTransform(), D.PowerTransform(1.0), lacks=NOT_AFFINE + " kl"),
    "stacked": pushed(
        D.StackTransform([D.SigmoidTransform(), D.ExpTransform()] * 2, 1), lacks=NOT_AFFINE
    ),
    "simplex": pushed(
        D.StickBreakingTransform(), D.ReshapeTransform((5,), (5, 1)), lacks=NOT_AFFINE + " cdf icdf"
    ),
    "one's own": Entry(
        Waiting, {"rate": ROWS}, None, "log_prob prob cdf icdf mean variance stddev mode"
    ),
}


def faults(name, entry):
    """What differs from one device, with the batch split over two."""

    def results(parameters):
        def total(parameters):
            found = members(entry, entry.build(**parameters), KEY)
            floats = [found[name] for name in ("rsample", "log_prob", "kl") if name in found]
            return sum(x.sum() for x in floats), found

        gradients, found = jax.grad(total, has_aux=True)(parameters)
        batch_first = {
            name: jnp.moveaxis(x, 0, 1) if name in PER_DRAW else x for name, x in found.items()
        }
        return batch_first | {f"gradient in {name}": x for name, x in gradients.items()}

    mesh = jax.make_mesh((2,), ("d",))
    parameters = {name: np.asarray(x, np.float32) for name, x in entry.parameters.items()}
    split = jax.device_put(parameters, jax.NamedSharding(mesh, jax.P("d")))
    by_hand = jax.shard_map(results, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
    jax.eval_shape(by_hand, split)  # Its types are checked in tracing.
    with jax.set_mesh(mesh):
        jax.eval_shape(results, split)
    draws = jax.jit(lambda parameters: entry.build(**parameters).sample(KEY, (3,)))
    found = draws(split)
    wrong = [] if np.allclose(found, draws(parameters), 1e-5, 1e-6, True) else ["draws"]
    kinds = jax.jit(results).eval_shape(split)
    if "log_prob" not in entry.lacks:
        scored = jax.jit(lambda parameters, x: entry.build(**parameters).log_prob(x)[0])
        kinds["at whole values"] = scored.eval_shape(split, np.asarray(found))
        kinds["at split values"] = scored.eval_shape(parameters, found)
    if "rsample" not in entry.lacks and not is_discrete(name) and "log_prob" not in entry.lacks:
        kinds["score"] = jax.eval_shape(
            lambda p: entry.build(**p).rsample_and_log_prob(KEY), split
        )[1]
    return wrong + [name for name, x in kinds.items() if x.sharding.spec[:1] != ("d",)]


PER_DRAW = ("sample", "rsample", "log_prob", "prob", "cdf", "icdf")


def print_faults():
    gc.set_threshold(100_000)  # As in conftest.py, which this process has not read.
    found = {}
    for name, entry in ENTRIES.items():
        try:
            found[name] = faults(name, entry)
        except Exception as error:
            found[name] = repr(error)
    print(json.dumps(found))


def test_every_member_takes_a_sharded_batch_and_gives_one():
    found = json.loads(run_python(f"from {__name__} import print_faults; print_faults()", 2))
    assert found == {name: [] for name in ENTRIES}
