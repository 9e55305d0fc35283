"""Finite mixtures of distributions of one family."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax.distribution._arguments import SampleShape, Shape, common_shape
from paddlejax.distribution._distribution import Distribution, expanded
from paddlejax.distribution._families.categorical import Categorical
from paddlejax.distribution._family import Family, ScalarFamily, statistic
from paddlejax.distribution._independent import Independent
from paddlejax.distribution._quantiles import discrete_quantile
from paddlejax.distribution._roots import on_its_quantile, quantile
from paddlejax.distribution._special.exact import clip, finite_or_zero
from paddlejax.distribution._special.logs import log
from paddlejax.distribution._special.split import Split


class MixtureSameFamily(ScalarFamily):
    """A weighted mixture of `K` distributions, which are the last batch axis of one.

        p(x) = Σ w[k] p[k](x)

    A component of weight 0 adds nothing to any result, even where its own density or moment is
    infinite. A mixture of continuous scalars has `rsample`, which moves each draw so that its cdf
    stays fixed, and so has a gradient in the weights too: Graves (2016), "Stochastic
    backpropagation through mixture density distributions". The mode, the entropy and the KL
    divergence have no closed form.

    Args:
        mixture_distribution: A `Categorical` of `K` classes, which gives the weights.
        component_distribution: Any distribution of batch shape `[*batch, K]`. The axes before `K`
            broadcast against the batch of the weights.

    >>> from paddlejax.distribution import Categorical, Normal
    >>> mixture = MixtureSameFamily(Categorical(probs=[1.0, 3.0]), Normal([-2.0, 2.0], 1.0))
    >>> print(f"{mixture.mean:.4f} {mixture.variance:.4f}")
    1.0000 4.0000
    """

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution
    ) -> None:
        owner, weights, components = (
            type(self).__name__,
            mixture_distribution,
            component_distribution,
        )
        for name, given, kind in [
            ("mixture_distribution", weights, Categorical),
            ("component_distribution", components, Distribution),
        ]:
            if not isinstance(given, kind):
                raise TypeError(
                    f"{owner}: {name} must be a {kind.__name__}, got {type(given).__name__}."
                )
        count, members = weights._given.shape[-1], tuple(components.batch_shape)
        if members[-1:] != (count,):
            raise ValueError(
                f"{owner}: the batch shape of component_distribution must end in {count}, the "
                f"number of classes of mixture_distribution; got {members}."
            )
        batch = common_shape(
            owner, mixture_distribution=weights.batch_shape, component_distribution=members[:-1]
        )
        self.mixture_distribution = expanded(weights, batch)
        self.component_distribution = expanded(components, (*batch, count))

    @property
    def batch_shape(self) -> Shape:
        return self.mixture_distribution.batch_shape

    @property
    def event_shape(self) -> Shape:
        return tuple(self.component_distribution.event_shape)

    @property
    @statistic
    def mean(self) -> Array:
        return self._average(self.component_distribution.mean)

    @property
    @statistic
    def variance(self) -> Array:
        """The law of total variance, with the means measured from the heaviest component's."""
        components = self.component_distribution
        means = finite_or_zero(components.mean)
        means -= lax.stop_gradient(self._of_class(means, self.mixture_distribution.mode))
        means -= jnp.expand_dims(self._average(means), self._axis)
        return self._average(components.variance + means**2)

    def rsample(self, key: Array, shape: SampleShape = ()) -> Array:
        if self.event_shape and not self._discrete:
            raise self._lacks("rsample, because its components are not scalars. Use sample")
        return super().rsample(key, shape)

    @property
    def _discrete(self) -> bool:  # type: ignore[override]
        return self.component_distribution._discrete

    @property
    def _reparameterized(self) -> bool:  # type: ignore[override]
        return not self._discrete and not self.event_shape

    @property
    def _axis(self) -> int:
        """That of the components, counted from the end of an array of events."""
        return -1 - len(self.event_shape)

    @property
    def _factors(self) -> Distribution:
        factors = self.component_distribution
        while isinstance(factors, Independent):
            factors = factors.base
        return factors

    def _is_valid(self) -> Array:
        valid = jnp.broadcast_to(self._factors._is_valid(), self._factors.batch_shape)
        own_axes = tuple(range(len(self.batch_shape), valid.ndim))
        return self.mixture_distribution._is_valid() & valid.all(own_axes)

    def _supports(self, x: Array) -> Array:
        """Left to the components."""
        return jnp.ones(x.shape[: x.ndim - len(self.event_shape)], bool)

    def _support_values(self) -> Array:
        values = self.component_distribution.enumerate_support(expand=False)
        return values.reshape(len(values), *self.event_shape)

    def _inner_ends(self) -> Array:
        low, high = self.component_distribution._inner_ends()
        return jnp.stack([low.min(self._axis), high.max(self._axis)])

    def _widened(self, x: Array, rounding: float) -> Array:
        factors = self._factors
        return factors._widened(x, rounding) if isinstance(factors, Family) else x

    def _average(self, values: Array) -> Array:
        """`Σ w values`, for `[*batch, K, *event]` values."""
        weights, log_weights = (
            jnp.expand_dims(x, range(self._axis + 1, 0))
            for x in (self.mixture_distribution.probs(), self.mixture_distribution.logits)
        )
        unbounded = jnp.where((log_weights > -jnp.inf) & ~jnp.isfinite(values), values, 0)
        return (weights * finite_or_zero(values) + unbounded).sum(self._axis)

    def _log_average(self, log_values: Array) -> Array:
        """`ln Σ w exp(log_values)`, over the last axis."""
        weights = self.mixture_distribution
        log_weights = weights._log_probs()
        absent = log_weights == -jnp.inf
        terms = jnp.where(absent, -jnp.inf, log_weights + log_values)
        top = finite_or_zero(lax.stop_gradient(terms.max(-1, keepdims=True)))
        shares = jnp.exp(terms - top)
        if weights._probs is not None:
            # A weight of 0 has a gradient, which its logarithm has lost.
            ratios = jnp.exp(clip(log_values - top, -jnp.inf, 80))
            shares += jnp.where(absent, weights.probs(), 0) * ratios
        return top[..., 0] + log(shares.sum(-1))

    def _of_class(self, values: Array, classes: Array) -> Array:
        """From `[..., K, *own]`, the entries of `classes`, with an axis of 1 in place of `K`."""
        own = values.ndim - len(self.batch_shape) - 1
        index = jnp.expand_dims(classes, range(-own - 1, 0))
        values = jnp.expand_dims(values, range(index.ndim - values.ndim))
        return jnp.take_along_axis(values, index, -own - 1, mode="clip")

    def _draw(self, key: Array, shape: Shape) -> Array:
        x = lax.stop_gradient(self)._fixed_draw(key, shape)
        return on_its_quantile(self, x) if self._reparameterized else x

    def _fixed_draw(self, key: Array, shape: Shape) -> Array:
        class_key, value_key = jax.random.split(key)
        classes, components = self.mixture_distribution._draw(class_key, shape), self._factors
        numbers = math.prod(self.component_distribution.batch_shape + self.event_shape)
        sizes = {np.size(leaf) for leaf in jax.tree.leaves(components)}
        if isinstance(components, Family) and sizes == {numbers}:
            # No parameter is larger than a draw, so choose first and draw from one component.
            chosen = jax.tree.map(lambda leaf: self._of_class(leaf, classes), components)
            return chosen.sample(value_key).squeeze(self._axis)
        draws = self.component_distribution.sample(
            value_key, shape[: len(shape) - len(self.batch_shape)]
        )
        index = jnp.expand_dims(classes, range(self._axis, 0))
        return jnp.take_along_axis(draws, index, self._axis, mode="clip").squeeze(self._axis)

    def _log_prob(self, x: Array) -> Array:
        each = self.component_distribution.log_prob(jnp.expand_dims(x, self._axis))
        return self._log_average(each)

    def _tails(self, x: Array) -> Split:
        if self.event_shape:
            raise self._lacks("cdf or icdf, because its components are not scalars")
        components, x = self.component_distribution, x[..., None]
        below = self._log_average(components.log_cdf(x))
        above = self._log_average(components.log_survival(x))
        return Split(jnp.exp(below), jnp.exp(above), below, above).balanced()

    def _icdf(self, level: Array) -> Array:
        inner = (level > 0) & (level < 1)
        wanted = jnp.where(inner, level, 0.5)
        if self._discrete:
            x = discrete_quantile(self._tails, wanted)
        else:
            like = wanted + self.mixture_distribution.probs()[..., 0]
            x = quantile(self._tails, Split.of(wanted), like)
        limits = jnp.arange(2, dtype=level.dtype).reshape(2, 1, *[1] * len(self.batch_shape))
        low, high = self.component_distribution.icdf(limits)
        present = self.mixture_distribution.logits > -jnp.inf
        low = jnp.where(present, low, jnp.inf).min(-1)
        high = jnp.where(present, high, -jnp.inf).max(-1)
        return jnp.where(inner, x, jnp.where(level == 0, low, high))
