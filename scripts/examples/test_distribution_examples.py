"""The two examples of distributions learn, by the figures that they print."""

import re

import numpy as np
from scipy import stats

from scripts.examples import mixture_density, relaxed_latents


def numbers(capsys):
    return [float(x) for x in re.findall(r"-?\d+\.\d*", capsys.readouterr().out)]


def test_the_mixture_nears_the_true_likelihood_and_finds_the_three_branches(capsys):
    mixture_density.main([])
    likelihood, _, *means = numbers(capsys)

    def density(x, y):
        return stats.norm.pdf(x, y + 0.3 * np.sin(2 * np.pi * y), 0.03)

    x, y = mixture_density.data(0, 4000)
    best = np.log(density(x, y) / density(x[:, None], np.linspace(0, 1, 501)).mean(1)).mean()
    assert best - 0.15 < likelihood < best + 0.02
    np.testing.assert_allclose(means, [0.21, 0.5, 0.79], atol=0.04)


def test_the_discrete_code_beats_independent_pixels(capsys):
    relaxed_latents.main([])
    alone, coded = numbers(capsys)
    assert coded < alone - 2
