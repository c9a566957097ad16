"""The small generalised linear models behind the blend and the predicted error."""

from collections.abc import Callable

import numpy as np

_ITERATIONS = 25


def fit(
    inputs: np.ndarray,
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    prior: np.ndarray,
    pull: float | np.ndarray,
) -> np.ndarray:
    """Weights for `inputs` [N, F] that minimise a convex loss, pulled towards `prior`.

    `derivatives` gives each row's slope and curvature of the loss at its weighted sum.
    """
    weights, pull = prior.astype(float), np.broadcast_to(pull, prior.shape)
    for _ in range(_ITERATIONS):
        slope, curvature = derivatives(inputs @ weights)
        gradient = inputs.T @ slope / len(inputs) + pull * (weights - prior)
        hessian = (inputs.T * curvature) @ inputs / len(inputs) + np.diag(pull)
        step = np.linalg.solve(hessian, gradient)
        weights -= step / max(1, 2 * np.abs(step).max())
        if np.abs(step).max() < 1e-4:
            break
    return weights
