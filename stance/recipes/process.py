"""A Gaussian process that regresses vote shares on linear kernels (Rasmussen and Williams, 2006, chapters 2 and 5).

    y = f(x) + noise,    cov(f_i, f_j) = 1 + sum_k variance_k x_ki . x_kj

The variances maximise the marginal likelihood, so a kernel that is no help is switched off. The kernels are linear,
so the posterior mean is a weight for each feature. Shapes: n rows of votes on N documents; F features; K labels.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from stance.numerics import logs_of, softmax

BLOCK = 2_000  # people's rows in one covariance matrix. Half as many are enough to fit the variances
UNEXPLAINED = 0.3  # a row's noise is this and 1 / votes, times a variance: many votes still leave what no kernel sees
LEAST_VARIANCE = 1e-4  # votes that can be fitted exactly would leave a matrix that cannot be inverted
USUAL_VARIANCE, DOUBT = 0.03, 4.0  # a faint prior on each variance: its median, and the spread of its logarithm


class Features(Protocol):
    """An (N, F) matrix X."""

    def gram(self, documents: np.ndarray) -> np.ndarray:
        """X X^T, for these rows of X."""

    def times(self, weight: np.ndarray) -> np.ndarray:
        """X W"""

    def transposed_times(self, alpha: np.ndarray) -> np.ndarray:
        """X^T A"""


class Rows(NamedTuple):
    """People's votes on a document are one row, and machines' votes on it another."""

    document: np.ndarray  # (n,) its row of the features
    text: np.ndarray  # (n,) copies of a text have one number, and are left out together. Their order is random
    counts: np.ndarray  # (n, K)
    is_machine: np.ndarray  # (n,)

    def subset(self, rows: np.ndarray) -> "Rows":
        return Rows(*(column[rows] for column in self))

    def kinds(self) -> list[np.ndarray]:
        """People's rows and machines', where there are any, each in the order of their texts."""
        order = np.argsort(self.text, kind="stable")
        return [own for own in (order[~self.is_machine[order]], order[self.is_machine[order]]) if len(own)]

    @property
    def y(self) -> np.ndarray:
        return self.counts / self.counts.sum(1, keepdims=True) - 1 / self.counts.shape[1]

    @property
    def noise(self) -> np.ndarray:
        """(2, n): what people's variance and machines' add to each row."""
        return (UNEXPLAINED + 1 / self.counts.sum(1)) * np.stack([~self.is_machine, self.is_machine])


class Posterior(NamedTuple):
    """The mean is bias + sum_k X_k weights[k]. It is scaled so that, as logits, a slope of 1 is about right."""

    weights: list[np.ndarray]  # (F, K) for each kernel
    bias: np.ndarray  # (K,)
    left_out: np.ndarray  # (n, K) each row's mean, had its text's rows been left out
    variances: np.ndarray  # each kernel's, then the noise of people and of machines


def fit_process(kernels: Sequence[Features], rows: Rows, variances: np.ndarray | None = None) -> Posterior:
    """Beyond one block of rows, it is the mean of the blocks' processes (Zhang, Duchi and Wainwright, 2015)."""
    blocks, labels = blocks_of(rows), rows.counts.shape[1]
    # A row that is in one block of ten has a tenth of its noise there, or the mean would be held back ten times.
    # Machines keep all theirs: it says how far they can be trusted, and more of their votes do not mend a bias.
    share = np.where(rows.is_machine, 1, np.bincount(np.concatenate(blocks)) / len(blocks))
    variances = fit_variances(kernels, rows.subset(blocks[0])) if variances is None else variances
    alphas, shifts = np.zeros((2, len(rows.text), labels))
    for block in blocks:
        own = rows.subset(block)
        grams = [kernel.gram(own.document) for kernel in kernels]
        noise = variances[-2:] @ own.noise * share[block]
        inverse, _ = inverted(covariance(grams, variances, noise))
        alpha = inverse @ own.y  # equation 2.27
        alphas[block] += alpha / len(blocks)

        # Equation 5.12, for a text's rows together: y less their left-out mean is (K^-1)_tt^-1 alpha_t.
        residuals = alpha / inverse.diagonal()[:, None]
        for text in np.flatnonzero(np.bincount(own.text) > 1):
            copies = np.flatnonzero(own.text == text)
            residuals[copies] = np.linalg.solve(inverse[np.ix_(copies, copies)], alpha[copies])
        shifts[block] += (noise[:, None] * alpha - residuals) / len(blocks)

    by_document = np.zeros((rows.document.max() + 1, labels))
    np.add.at(by_document, rows.document, labels * alphas)
    weights = [
        variance * kernel.transposed_times(by_document) for variance, kernel in zip(variances, kernels, strict=False)
    ]
    bias = by_document.sum(0)
    means = bias + sum(kernel.times(weight) for kernel, weight in zip(kernels, weights, strict=True))
    return Posterior(weights, bias, means[rows.document] + labels * shifts, variances)


def covariance(grams: list[np.ndarray], variances: np.ndarray, noise: np.ndarray) -> np.ndarray:
    matrix = 1 + np.diag(noise)
    for variance, gram in zip(variances, grams, strict=False):
        matrix += variance * gram
    return matrix


def inverted(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """K^-1 and ln |K|, from K = L L^T. NumPy's own inverse, which knows nothing of K, takes three times as long."""

    def by_halves(lower: np.ndarray) -> np.ndarray:
        if len(lower) <= 64:
            return np.linalg.inv(lower)
        half = len(lower) // 2
        top, bottom = by_halves(lower[:half, :half]), by_halves(lower[half:, half:])
        return np.block([[top, np.zeros((half, len(bottom)))], [-bottom @ lower[half:, :half] @ top, bottom]])

    root = by_halves(np.linalg.cholesky(matrix))  # L^-1
    return root.T @ root, -2 * np.log(root.diagonal()).sum()


def blocks_of(rows: Rows) -> list[np.ndarray]:
    """A block has a part of people's texts and a part of machines'. Where people's are few, each block has them all."""
    parts = []
    for own in rows.kinds():
        # Machines' noise holds for as many rows as it was fitted with. And half the size is a quarter of the work.
        size = BLOCK // 2 if rows.is_machine[own[0]] or len(own) > 10 * BLOCK else BLOCK
        text = np.unique(rows.text[own], return_inverse=True)[1]
        count = min(-(-len(own) // size), text.max() + 1)
        parts.append([own[text % count == part] for part in range(count)])
    return [np.concatenate([own[number % len(own)] for own in parts]) for number in range(max(map(len, parts)))]


def fit_variances(kernels: Sequence[Features], rows: Rows) -> np.ndarray:
    """They make people's votes likeliest, given machines'. So a machine that is only consistent gains no trust."""
    rows = rows.subset(np.concatenate([own[: BLOCK // 2] for own in rows.kinds()]))
    grams, of_machines = [kernel.gram(rows.document) for kernel in kernels], np.flatnonzero(rows.is_machine)
    machines = [gram[np.ix_(of_machines, of_machines)] for gram in grams], rows.subset(of_machines)

    def cost(logs: np.ndarray) -> np.ndarray:
        variances = LEAST_VARIANCE + np.exp(logs)
        return (surprise(grams, rows, variances) - surprise(*machines, variances)) * np.append(1, np.exp(logs))

    return LEAST_VARIANCE + np.exp(minimise(cost, np.full(len(grams) + 2, np.log(USUAL_VARIANCE)), DOUBT))


def surprise(grams: list[np.ndarray], rows: Rows, variances: np.ndarray) -> np.ndarray:
    """-ln p(y), equation 5.8, and after it its gradient by the variances, equation 5.9."""
    matrix = covariance(grams, variances, variances[-2:] @ rows.noise)
    freedom = rows.counts.shape[1] - 1  # shares add up to one
    inverse, log_determinant = inverted(matrix)
    alpha = inverse @ rows.y
    value = np.vdot(rows.y, alpha) + freedom * log_determinant
    by_matrix = freedom * inverse - alpha @ alpha.T
    gradient = [*(np.vdot(by_matrix, gram) for gram in grams), *rows.noise @ by_matrix.diagonal()]
    return np.append(value, gradient) / 2


def fit_softmax(scores: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A slope for each of J models' (J, n, K) held-out scores, and a bias for each label.

    No slope is negative: a left-out score leans against its own votes, and would then give them away.
    """
    targets, models = counts / counts.sum(1).mean(), len(scores)

    def cross_entropy(point: np.ndarray) -> np.ndarray:
        slopes = np.exp(point[:models])
        p = softmax(np.tensordot(slopes, scores, 1) + point[models:])
        errors = p * targets.sum(1, keepdims=True) - targets
        return np.array([-np.vdot(targets, logs_of(p)), *slopes * np.tensordot(scores, errors), *errors.sum(0)])

    point = minimise(cross_entropy, np.zeros(models + counts.shape[1]), np.repeat([1, 10], [models, counts.shape[1]]))
    return np.exp(point[:models]), point[models:]


def minimise(cost: Callable[[np.ndarray], np.ndarray], usual: np.ndarray, doubt: np.ndarray | float) -> np.ndarray:
    """BFGS on a cost and a normal prior around `usual`. `cost` gives its value, and after it its gradient."""

    def with_prior(point: np.ndarray) -> tuple[float, np.ndarray]:
        found, distance = cost(point), (point - usual) / doubt
        return found[0] + distance @ distance / 2, found[1:] + distance / doubt

    point, inverse_curvature = usual, np.eye(len(usual))
    value, gradient = with_prior(point)
    for _ in range(100):
        step = -inverse_curvature @ gradient
        if -step @ gradient < 1e-3:  # what is left to gain
            break
        step /= max(1, np.abs(step).max())
        while (trial := with_prior(point + step))[0] > value and np.abs(step).max() > 1e-6:
            step /= 3
        change = trial[1] - gradient
        if (bend := step @ change) > 0:
            keep = np.eye(len(point)) - np.outer(step, change) / bend
            inverse_curvature = keep @ inverse_curvature @ keep.T + np.outer(step, step) / bend
        point, (value, gradient) = point + step, trial
    return point
