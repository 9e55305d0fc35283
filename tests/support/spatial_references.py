"""Resizing and sampling one value at a time, in float64, straight from their definitions."""

import math

import numpy as np


def resizing_matrix(size, new_size, mode, align_corners=False, align_mode=0, antialias=False):
    """`[new_size, size]`, by evaluating the filter at every pixel, and beyond the edges."""
    step = size / new_size
    if align_corners:
        step = (size - 1) / (new_size - 1) if new_size > 1 else 0
    centred = not (align_corners or (align_mode and mode == "bilinear" and not antialias))
    stretch, a = (max(step, 1), -0.5) if antialias else (1, -0.75)
    matrix = np.zeros((new_size, size))
    for i in range(new_size):
        place = (i + 0.5) * step - 0.5 if centred else i * step
        for pixel in range(size) if antialias else range(-2, size + 2):
            d = abs(pixel - place) / stretch
            cubic = (d - 1) * ((a + 2) * d * d - d - 1) if d < 1 else a * (d - 1) * (d - 2) ** 2
            weight = cubic * (d < 2) if mode == "bicubic" else max(1 - d, 0)
            matrix[i, min(max(pixel, 0), size - 1)] += weight
    return matrix / matrix.sum(1, keepdims=True)


def roi_matrix(low, high, bins, side, ratio):
    """`[bins, side]`: an aligned box's weights along one axis, where samples form a product."""
    width = (high - low) / bins
    count = ratio if ratio > 0 else math.ceil(width)
    matrix = np.zeros((bins, side))
    for i in range(bins if count > 0 else 0):
        places = low - 0.5 + width * (i + (np.arange(count) + 0.5) / count)
        places = places[(places >= -1) & (places <= side)].clip(0, side - 1)
        matrix[i] = np.maximum(1 - abs(places[:, None] - np.arange(side)), 0).sum(0) / count
    return matrix
