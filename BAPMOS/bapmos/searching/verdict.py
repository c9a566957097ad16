"""Whether a search's winner is better than the untuned settings, or only luckier."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def verdict(tuned: Sequence[float], untuned: Sequence[float], unit: str) -> str:
    """From each side's validation MSD under the same fresh seeds; none if they are one side."""
    if not tuned:
        return "No trial beat the untuned settings, so the model has them."
    gain = float(np.mean(untuned) - np.mean(tuned))
    noise = float(np.sqrt((np.var(tuned, ddof=1) + np.var(untuned, ddof=1)) / 2))
    margin = stats.t.ppf(0.975, 2 * len(tuned) - 2) * noise * np.sqrt(2 / len(tuned))
    facts = (
        f"Under {len(tuned)} fresh seeds, the winner's validation MSD is {abs(gain):.3g} {unit}"
        f" {'lower' if gain >= 0 else 'higher'} than the untuned settings' {np.mean(untuned):.3g},"
        f" and seeds differ by {noise:.2g}."
    )
    if abs(gain) <= margin:
        return f"The gain is within the noise between seeds. {facts}"
    if gain < 0:
        return f"The winner was only lucky: train without a search. {facts}"
    return f"The gain exceeds the noise between seeds. {facts}"
