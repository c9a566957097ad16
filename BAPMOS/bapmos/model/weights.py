"""Where SAM's weights come from: the pinned download, or a file of the user's."""

import hashlib
import io
import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import platformdirs

from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file
from bapmos.progress import Reporter, Stopwatch, ignore

DEFAULT_BACKBONE = "sam-vit-base"
REPOSITORY = "facebook/sam-vit-base"
REVISION = "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f"
FILENAME = "model.safetensors"
SHA256 = "892c410e496344e527255ccdcb2cb7244a609acb5389c7c4fdba1288f861c579"
DOWNLOAD_BYTES = 374_979_480

_IMPORT_REMEDY = (
    f"Copy {FILENAME} from huggingface.co/{REPOSITORY} to this machine and run"
    " 'bapmos weights FILE'."
)


def weights_folder() -> Path:
    """The folder of imported weights, which BAPMOS_WEIGHTS overrides."""
    default = platformdirs.user_data_path("bapmos", appauthor=False) / "weights"
    return Path(os.environ.get("BAPMOS_WEIGHTS") or default)


def imported_weights() -> list[Path]:
    """The files that `import_weights` has taken in."""
    return sorted(weights_folder().glob("*.safetensors"))


def weights_at_hand() -> bool:
    """Whether stock SAM loads without the network."""
    return _stock_file() is not None


def find_weights(
    backbone: str | Path | None = None, download: bool = True, progress: Reporter = ignore
) -> Path:
    """The file for `backbone`: stock SAM by default, or else a path."""
    if backbone is not None and backbone != DEFAULT_BACKBONE:
        if not Path(backbone).is_file():
            raise BapmosError(
                f"No weights file at {backbone}. Give '{DEFAULT_BACKBONE}', or the path of a"
                " .safetensors or .pth file."
            )
        return Path(backbone)
    if path := _stock_file():
        return path
    if not download:
        raise BapmosError(f"SAM's weights are not on this machine. {_IMPORT_REMEDY}")
    return download_weights(progress)


def download_weights(progress: Reporter = ignore) -> Path:
    """Fetch stock SAM at its pinned revision, and check it."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from tqdm import tqdm

    stopwatch = Stopwatch("Downloading SAM's weights, in MB", DOWNLOAD_BYTES // 10**6, progress)

    class Meter(tqdm):
        def update(self, n: float | None = 1) -> None:
            super().update(n)
            stopwatch(int(self.n) // 10**6)

    # With no one to report to, the hub's client draws its own bar.
    meter: Any = None if progress is ignore else partial(Meter, file=io.StringIO())
    try:
        # Offline, this fails at once, where the download would try again for a minute.
        get_hf_file_metadata(hf_hub_url(REPOSITORY, FILENAME, revision=REVISION))
        path = Path(hf_hub_download(REPOSITORY, FILENAME, revision=REVISION, tqdm_class=meter))
    except Exception as error:  # The hub's client lets its transport's own errors through.
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise
        raise BapmosError(
            f"SAM's weights could not be downloaded. Check the network. {_IMPORT_REMEDY}"
        ) from error
    _verify(path)
    return path


def import_weights(file: Path) -> Path:
    """Keep a copy of the user's weights where every later run finds it."""
    import safetensors.torch

    from bapmos.model.backbone import load_backbone

    backbone = load_backbone(find_weights(file))
    stock = backbone.is_stock
    path = weights_folder() / f"{DEFAULT_BACKBONE if stock else backbone.identity}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path, overwrite=True) as temporary:
        if _sha256(Path(file)) == SHA256:
            shutil.copyfile(file, temporary)
        else:
            tensors = {name: t.contiguous() for name, t in backbone.sam.state_dict().items()}
            temporary.write_bytes(safetensors.torch.save(tensors))
    return path


def check_download(path: Path) -> None:
    """Refuse `path` if it is the hub's copy and has changed since it was downloaded."""
    if path == _hub_file():
        _verify(path)


def _stock_file() -> Path | None:
    imported = weights_folder() / f"{DEFAULT_BACKBONE}.safetensors"
    return imported if imported.is_file() else _hub_file()


def _hub_file() -> Path | None:
    from huggingface_hub.constants import HF_HUB_CACHE

    # The hub's client is slower to import than the panel, so try its usual place first.
    repository = Path(HF_HUB_CACHE, f"models--{REPOSITORY.replace('/', '--')}")
    if (usual := repository / "snapshots" / REVISION / FILENAME).is_file():
        return usual
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, FILENAME, revision=REVISION)
    return Path(cached) if isinstance(cached, str) else None


def _verify(path: Path) -> None:
    if _sha256(path) != SHA256:
        raise BapmosError(
            f"SAM's weights at {path.resolve()} do not have the published hash. Delete that file"
            " and try again."
        )


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
