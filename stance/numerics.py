"""Small functions on arrays that several folders share."""

import math
from functools import cache

import numpy as np

gauss_legendre = cache(np.polynomial.legendre.leggauss)


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """With 0 / 0 as 0."""
    return top / np.where(bottom > 0, bottom, 1)


def sums_by(groups: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """(n,) and (n, J) -> (groups, J)"""
    return np.stack([np.bincount(groups, column, count) for column in values.T], 1)


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def logs_of(probabilities: np.ndarray) -> np.ndarray:
    """The logits, but for a constant in each row, which softmax ignores."""
    return np.log(probabilities.clip(min=1e-300))


def t_quantile(freedom: float, level: float = 0.95) -> float:
    """The t for which P(|T| < t) = level. With t = sqrt(freedom) tan(a), the density of a is cos(a)^(freedom - 1)."""
    angles = np.linspace(0, min(np.pi / 2, 40 / np.sqrt(freedom)), 20_001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)
    return float(np.sqrt(freedom) * np.tan(np.interp(level, density.cumsum() / density.sum(), angles[1:])))


def t_tail(t: float, freedom: float) -> float:
    """P(|T| > t)"""
    return f_tail(t**2, 1, freedom)


def f_tail(f: float, count: int, freedom: float) -> float:
    """P(F > f). With count f = freedom tan(a)^2, the density of a is sin(a)^(count - 1) cos(a)^(freedom - 1)."""
    first = np.arctan(np.sqrt(count * f / freedom))
    width = min(np.pi / 2 - first, (12 + count**0.5) / freedom**0.5)  # beyond which it is negligible
    nodes, weights = gauss_legendre(200)
    angles = first + width * (nodes + 1) / 2
    log_scale = math.lgamma((count + freedom) / 2) - math.lgamma(count / 2) - math.lgamma(freedom / 2)
    density = np.exp(log_scale + (count - 1) * np.log(np.sin(angles)) + (freedom - 1) * np.log(np.cos(angles)))
    return min(1.0, float(width * weights @ density))
