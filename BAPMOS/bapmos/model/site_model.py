"""A site model: a folder of safetensors and JSON."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import nn

from bapmos.agent.network import SITE_EXTRAS, QNetwork
from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_folder
from bapmos.model.backbone import Backbone
from bapmos.model.card import CARD_FILE, ModelCard
from bapmos.model.decoder import Decoder
from bapmos.model.device import Device
from bapmos.model.locator import Locator


@dataclass(frozen=True, eq=False)
class SiteModel:
    """What was learned at a site. Stock SAM is a decoder with no card."""

    decoder: Decoder
    card: ModelCard | None = None
    locator: Locator | None = None
    closeup: Locator | None = None
    agent: QNetwork | None = None

    @classmethod
    def load(cls, folder: Path, card: ModelCard, backbone: Backbone, device: Device) -> "SiteModel":
        """The model in `folder`, whose card is `card`."""
        count = len(card.organs)
        locator = Locator.untrained(card.locator, count) if card.locator else None
        closeup = Locator.untrained(card.closeup, count) if card.closeup else None
        agent = QNetwork(SITE_EXTRAS) if card.agent else None
        model = cls(Decoder(backbone.sam, count), card, locator, closeup, agent)
        for name, network in model._networks().items():
            try:
                network.load_state_dict(safetensors.torch.load_file(folder / name))
            except (FileNotFoundError, safetensors.SafetensorError, RuntimeError) as error:
                raise BapmosError(
                    f"{folder / name} is missing or damaged. Copy the model again, or retrain it."
                ) from error
            network.to(device.torch_device)
        return model

    def save(self, folder: Path, overwrite: bool = False) -> None:
        """Write the whole model, or nothing."""
        assert self.card is not None
        with whole_folder(folder, overwrite) as temporary:
            (temporary / CARD_FILE).write_text(self.card.to_json(), "utf-8")
            for name, network in self._networks().items():
                tensors = {key: t.cpu().contiguous() for key, t in network.state_dict().items()}
                (temporary / name).write_bytes(safetensors.torch.save(tensors))

    def _networks(self) -> dict[str, nn.Module]:
        assert self.card is not None
        return {file: getattr(self, name) for name, file in self.card.network_files.items()}
