"""The CRF and the chunking rules, computed in slow and obvious ways."""

import itertools
import math
import re
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp


class Answers(NamedTuple):
    loss: np.ndarray
    emission_gradient: np.ndarray
    transition_gradient: np.ndarray
    marginals: np.ndarray
    paths: np.ndarray


def _uses(path, tags):
    """A path's one-hot tags, and how often it takes each transition."""
    counts = np.zeros((tags + 2, tags))
    np.add.at(counts, ([0, *np.add(path[:-1], 2).astype(int), 1], [*path, path[-1]]), 1)
    return np.eye(tags)[list(path)], counts


def _terms(emissions, transition, path):
    steps = [transition[2 + i][j] for i, j in itertools.pairwise(path)]
    emitted = [emissions[t][tag] for t, tag in enumerate(path)]
    return [transition[0][path[0]], *emitted, *steps, transition[1][path[-1]]]


def _enumerated(emissions, transition, labels):
    """Differences of scores are summed without rounding, so no score is too large for this."""
    (time, tags), lists = emissions.shape, (emissions.tolist(), transition.tolist())
    # In this order the first of several best paths is the one that Paddle finds.
    paths = [path[::-1] for path in itertools.product(range(tags), repeat=time)]
    terms = {path: t for path in paths if -np.inf not in (t := _terms(*lists, path))}
    if not terms:
        return None

    def gap(path, other):
        return math.fsum([*terms[path], *(-term for term in terms[other])])

    best = next(iter(terms))
    for path in terms:
        best = path if gap(path, best) > 0 else best
    gaps = np.array([gap(path, best) for path in terms])
    weights, log_total = np.exp(gaps - logsumexp(gaps)), logsumexp(gaps)
    marginals, counts = np.zeros((time, tags)), np.zeros_like(transition)
    every = np.array(list(terms))
    sources = np.c_[np.zeros(len(every), int), every[:, :-1] + 2]
    np.add.at(marginals, (np.arange(time), every), weights[:, None])
    np.add.at(counts, (sources, every), weights[:, None])
    counts[1] = marginals[-1]
    loss = log_total - gap(tuple(labels), best) if tuple(labels) in terms else np.inf
    return loss, marginals, counts, best


def _in_float64(emissions, transition, labels):
    """The textbook's forward, backward and Viterbi recursions."""
    start, end, steps = transition[0], transition[1], transition[2:]
    alphas, betas, best, pointers = [start + emissions[0]], [end], start + emissions[0], []
    for ahead, behind in zip(emissions[1:], emissions[:0:-1], strict=True):
        alphas.append(np.logaddexp.reduce(alphas[-1][:, None] + steps, 0) + ahead)
        betas.append(np.logaddexp.reduce(steps + behind + betas[-1], 1))
        pointers.append((best[:, None] + steps).argmax(0))
        best = (best[:, None] + steps).max(0) + ahead
    alphas, betas, path = np.array(alphas), np.array(betas[::-1]), [(best + end).argmax()]
    for pointer in reversed(pointers):
        path.append(pointer[path[-1]])
    if (log_total := logsumexp(alphas[-1] + end)) == -np.inf:
        return None
    marginals = np.exp(alphas + betas - log_total)
    pairs = np.exp(alphas[:-1, :, None] + steps + (emissions + betas)[1:, None] - log_total)
    loss = log_total - math.fsum(_terms(emissions, transition, labels))
    return loss, marginals, np.vstack([marginals[0], marginals[-1], pairs.sum(0)]), path[::-1]


def answers(emissions, transition, labels, mask):
    """By enumeration for short rows, and in float64 for long ones. Gradients are of the sum."""
    emissions, transition = np.asarray(emissions, float), np.asarray(transition, float)
    shapes = (len(mask), emissions.shape, transition.shape, emissions.shape, mask.shape)
    result = Answers(*map(np.zeros, shapes))
    for row, real in enumerate(mask):
        if not real.any():
            continue
        solve = _enumerated if real.sum() < 8 else _in_float64
        if not (found := solve(emissions[row, real], transition, labels[row, real])):
            result.loss[row], result.paths[row] = np.inf, -1
            continue
        result.loss[row], marginals, counts, result.paths[row, real] = found
        one_hot, uses = _uses(labels[row, real], transition.shape[1])
        result.marginals[row, real] = marginals
        result.emission_gradient[row, real] = marginals - one_hot
        result.transition_gradient[:] += counts - uses
    return result


def small_answers(emissions, transition, labels, mask):
    """All but the paths, with float64's relative accuracy even where they are close to 0.

    Every path is weighed against the labels' path, so the weight of all the others is `rest`, and
    the loss is `log1p(rest)`. That overflows unless the labels are likely.
    """
    emissions, transition = np.asarray(emissions, float), np.asarray(transition, float)
    tags = transition.shape[1]
    loss, marginals, slope = np.zeros(len(mask)), *np.zeros((2, *emissions.shape))
    counts = np.zeros_like(transition)
    for row in np.flatnonzero(mask.any(1)):
        scores, path = emissions[row, mask[row]], labels[row, mask[row]]
        scores[[0]] += transition[0]
        scores[[-1]] += transition[1]
        is_label = np.eye(tags, dtype=bool)[path]
        factors = np.exp(scores - scores[is_label][:, None])
        steps = np.exp(transition[2:] - transition[2:][path[:-1], path[1:], None, None])
        steps *= factors[1:, None]
        others, betas = [factors[0] * ~is_label[0]], [np.ones(tags)]
        for t, step in enumerate(steps):
            others.append(others[-1] @ step + step[path[t]] * ~is_label[t + 1])
            betas.append(steps[-1 - t] @ betas[-1])
        alphas, betas, rest = others + is_label * 1.0, np.array(betas[::-1]), others[-1].sum()
        loss[row], marginals[row, mask[row]] = np.log1p(rest), alphas * betas / (1 + rest)
        slopes = slope[row, mask[row]] = _less_one(marginals[row, mask[row]], is_label)
        pairs = alphas[:-1, :, None] * steps * betas[1:, None] / (1 + rest)
        is_step = is_label[:-1, :, None] & is_label[1:, None]
        counts += np.vstack([slopes[0], slopes[-1], _less_one(pairs, is_step).sum(0)])
    return Answers(loss, slope, counts, marginals, None)


def _less_one(probabilities, is_label):
    """`probabilities - is_label`, for one distribution at each index of the first axis."""
    rest = (probabilities * ~is_label).sum(tuple(range(1, is_label.ndim)), keepdims=True)
    return np.where(is_label, -rest, probabilities)


_CHUNK = {
    "IOB": r"B(.)(I\1)*",
    "IOE": r"E.|I(.)(I\1)*E\1",
    "IOBES": r"S.|B(.)(I\1)*E\1",
}


def is_well_formed(names, scheme):
    """For names such as `B-x`, whose types are single lower-case letters."""
    rest = "".join(names).replace("-", "")
    while match := re.match(f"O|{_CHUNK[scheme]}", rest):
        rest = rest[match.end() :]
    return not rest
