"""The networks with which a site model places clicks."""

from torch import nn

from bapmos.agent.network import QNetwork
from bapmos.model.card import AgentSpec
from bapmos.model.locator import Locator

EXTRAS = 7
"""How many features a cell has beside those of the map."""


class SiteAgent(nn.Module):
    """A `closeup` locator for a second opinion on a contour, and a Q-`network`."""

    def __init__(self, closeup: Locator, network: QNetwork) -> None:
        super().__init__()
        self.closeup, self.network = closeup, network

    @classmethod
    def untrained(cls, spec: AgentSpec, organ_count: int) -> "SiteAgent":
        """An agent of the right shape to load weights into."""
        return cls(Locator.untrained(spec.closeup, organ_count), QNetwork(EXTRAS))
