"""Which processor runs SAM, and at what precision."""

import os
import warnings
from dataclasses import dataclass
from typing import Literal

import torch

from bapmos.errors import BapmosError
from bapmos.model.quantized import int8_works

Precision = Literal["fp32", "fp16", "int8"]


@dataclass(frozen=True)
class Device:
    """`precision` is the image encoder's.

    With `bf16`, networks multiply in it while they learn. In use they run in fp32.
    """

    torch_device: torch.device
    precision: Precision
    description: str
    bf16: bool = False


def choose_device(name: str = "auto", full_precision: bool = False) -> Device:
    """CUDA if a real operation succeeds on it, else the CPU, saying which and why."""
    if name not in ("auto", "cpu", "cuda"):
        raise BapmosError(f"Unknown device '{name}'. Use auto, cpu or cuda.")
    obstacle = "as asked" if name == "cpu" else _cuda_obstacle()
    precision: Precision
    if obstacle is None:
        precision = "fp32" if full_precision else "fp16"
        return Device(torch.device("cuda"), precision, f"GPU ({torch.cuda.get_device_name()})")
    if name == "cuda":
        raise BapmosError(f"The GPU cannot be used: {obstacle}. Use --device cpu.")
    # oneDNN and torch's layer over it each keep 1,024 kernels, one for each shape. Batches of
    # prompts have ever new shapes, whose kernels would hold 700 MB. A U-Net's step needs about 70.
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "96")
    precision = "int8" if not full_precision and int8_works() else "fp32"
    bf16 = not full_precision and _has_bf16()
    return Device(torch.device("cpu"), precision, f"CPU ({obstacle})", bf16)


def _has_bf16() -> bool:
    """Whether oneDNN multiplies bf16 with instructions of its own. Emulating them is slower."""
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _cuda_obstacle() -> str | None:
    if not torch.backends.cuda.is_built():
        return "this build of torch has no CUDA"
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return "no CUDA GPU was found"
        try:
            # A card that is too new for torch is "available" until its first kernel.
            sample = torch.ones(1, 1, 8, 8, device="cuda")
            torch.nn.functional.conv2d(sample @ sample, sample).item()
        except (RuntimeError, AssertionError) as error:
            return f"the GPU failed a test operation: {str(error).splitlines()[0]}"
    return None
