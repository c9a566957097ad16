"""SAM ViT-B's weights, in `segment-anything`'s layout whichever file they came from."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch
from segment_anything import sam_model_registry
from segment_anything.modeling import Sam

from bapmos.errors import BapmosError
from bapmos.geometry.image import pixel_hash
from bapmos.model.weights import check_download, find_weights, imported_weights

STOCK_IDENTITY = "567f36c9722a96d2"

# From the names of the Hugging Face checkpoint, applied in order.
_RENAMES = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"\.point_embed\.", ".point_embeddings."),
    (
        r"^shared_image_embedding\.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"(mlps\.\d|prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
)


@dataclass(frozen=True, eq=False)
class Backbone:
    """Stock SAM on the CPU, frozen. The fast encoder and decoder are made from it."""

    sam: Sam

    @cached_property
    def identity(self) -> str:
        """Tells one set of frozen weights from another, in any file format.

        It samples every tensor, since hashing all 360 MB would delay each start.
        """
        frozen = (self.sam.image_encoder, self.sam.prompt_encoder)
        samples = [
            tensor.flatten()[:: max(1, tensor.numel() // 509)]
            for module in frozen
            for tensor in module.state_dict().values()
        ]
        return pixel_hash(torch.cat(samples).numpy())[:16]

    @property
    def is_stock(self) -> bool:
        """Whether these are the encoders that Meta published."""
        return self.identity == STOCK_IDENTITY


def open_backbone(
    name: str | Path | None = None, identity: str | None = None, download: bool = True
) -> Backbone:
    """The backbone called `name`, or the one with the `identity` that a site model needs."""
    if name is None and identity not in (None, STOCK_IDENTITY):
        name = next((path for path in imported_weights() if path.stem == identity), None)
        if name is None:
            raise BapmosError(
                "This model was trained on other weights than stock SAM's. Give their file with"
                " --backbone, or import it once with 'bapmos weights FILE'."
            )
    path = find_weights(name, download)
    check_download(path)
    backbone = load_backbone(path)
    if identity not in (None, backbone.identity):
        raise BapmosError(
            f"{path} is not the backbone that this model was trained on. Give the file that"
            " training used with --backbone."
        )
    return backbone


def load_backbone(path: Path) -> Backbone:
    """Read the Hugging Face safetensors file, or a SAM or MedSAM checkpoint."""
    with torch.device("meta"):
        sam = sam_model_registry["vit_b"]()
    remedy = "Use SAM ViT-B's model.safetensors, or a SAM or MedSAM ViT-B .pth file."
    try:
        stored = _read(path)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # Unpickling bytes that are no pickle can fail in any way.
        raise BapmosError(f"{path} is damaged, or holds more than weights. {remedy}") from error
    weights = {}
    for name, expected in sam.state_dict().items():
        tensor = stored.get(name)
        if not isinstance(tensor, torch.Tensor) or tensor.shape != expected.shape:
            raise BapmosError(f"{path} does not hold SAM ViT-B: {name} does not fit. {remedy}")
        weights[name] = tensor.float()
    sam.load_state_dict(weights, assign=True)
    return Backbone(sam.requires_grad_(False))


def _read(path: Path) -> dict[str, torch.Tensor]:
    if path.suffix.lower() == ".safetensors":
        stored = safetensors.torch.load_file(path)
        if "image_encoder.pos_embed" in stored:
            return stored
        return {_renamed(name): tensor for name, tensor in stored.items()}
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    # MedSAM's trainer saves the weights beside its optimiser's state.
    return checkpoint.get("model", checkpoint) if isinstance(checkpoint, dict) else {}


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
