"""A bandit's arms over time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bapmos.pictures.charts import chart
from bapmos.prompts.arms import Arm


def bandit_chart(names: Sequence[str], record: Mapping[str, Any]) -> bytes | None:
    """Each organ's shares and values, from a fold's record. None for a fixed schedule."""
    history = record["last_policy"].get("history")
    if not history:
        return None
    arms = np.array([block["arms"] for block in history])
    rewards = np.array([block["rewards"] for block in history], float)
    blocks, window = np.arange(1, len(history) + 1), record["bandit"]["window"]
    with chart(2, len(names), (max(2.4, 6 / len(names)), 2.1)) as drawn:
        for n, (shares, values) in enumerate(drawn.axes.T):
            pulled = [arms[:, n] == arm for arm in Arm]
            labels = [arm.label for arm in Arm]
            shares.stackplot(blocks, np.cumsum(pulled, 1) / blocks, labels=labels)
            shares.set(title=names[n], ylim=(0, 1))
            shares.margins(x=0)
            for own in pulled:
                paid = own & np.isfinite(rewards[:, n])
                earned = rewards[paid, n]
                means = [earned[max(0, i + 1 - window) : i + 1].mean() for i in range(len(earned))]
                values.plot(blocks[paid], means, ".-", drawstyle="steps-post", markersize=3)
            values.axvline(record["bandit"]["warmup_blocks"], color="grey", linestyle=":")
            values.set(xlabel="Block", xlim=(0, len(history) + 1))
        drawn.axes[0, 0].set_ylabel("Share of blocks")
        drawn.axes[1, 0].set_ylabel("Mean reward")
        keys = drawn.axes[0, 0].get_legend_handles_labels()
        drawn.figure.legend(*keys, loc="outside lower center", ncols=3)
    return drawn.png
