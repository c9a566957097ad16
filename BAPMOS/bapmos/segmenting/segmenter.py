"""SAM and a site model, loaded once for any number of images."""

from dataclasses import replace
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.geometry.image import Image
from bapmos.model.backbone import open_backbone
from bapmos.model.card import read_card
from bapmos.model.decoder import Decoder
from bapmos.model.device import choose_device
from bapmos.model.embedder import Embedder
from bapmos.model.frame import check_input_size
from bapmos.model.site_model import SiteModel
from bapmos.prompts.drawn import NO_AGENT
from bapmos.segmenting.session import Session

STOCK_INPUT_SIZE = 448


class Segmenter:
    """The site model in the folder `model`, or stock SAM at `input_size` without one.

    `backbone` is a weights file, if not the one that the model names. `device` is auto, cpu or
    cuda. With `download` false, missing weights are an error. `full_precision` keeps the image
    encoder in fp32. `automatic_clicks` overrules the model's own choice of whether its agent
    clicks on every new contour.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        backbone: str | Path | None = None,
        device: str = "auto",
        download: bool = True,
        input_size: int = STOCK_INPUT_SIZE,
        full_precision: bool = False,
        automatic_clicks: bool | None = None,
    ) -> None:
        check_input_size(input_size)
        card = None if model is None else read_card(Path(model))
        if card and card.agent and automatic_clicks is not None:
            card = replace(card, agent=replace(card.agent, automatic=automatic_clicks))
        elif automatic_clicks:
            raise BapmosError(NO_AGENT)
        self.card = card
        self.device = choose_device(device, full_precision)
        frozen = open_backbone(backbone, card.backbone if card else None, download)
        if model is None or card is None:
            self.model = SiteModel(Decoder(frozen.sam).to(self.device.torch_device))
        else:
            self.model = SiteModel.load(Path(model), card, frozen, self.device)
        self._embedder = Embedder(frozen, card.input_size if card else input_size, self.device)

    def open(self, image: Image, extra_organs: bool = False) -> Session:
        """Start on an image. `extra_organs` allows names that the site model does not know."""
        return Session(image, self.model, self._embedder, extra_organs)
