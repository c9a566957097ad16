"""Where weights come from, the device, and the embedding cache."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from bapmos.errors import BapmosError
from bapmos.model import weights
from bapmos.model.backbone import load_backbone, open_backbone
from bapmos.model.cache import EmbeddingCache
from bapmos.model.device import choose_device
from bapmos.model.embedder import Embedder


def test_the_download_is_stock_sam(backbone):
    assert backbone.is_stock
    assert weights.find_weights().stat().st_size == weights.DOWNLOAD_BYTES


def test_a_medsam_checkpoint_is_imported_and_found_by_its_identity(backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("BAPMOS_WEIGHTS", str(tmp_path / "kept"))
    state = backbone.sam.state_dict()
    state["image_encoder.neck.0.weight"] = state["image_encoder.neck.0.weight"] * 1.01
    torch.save({"model": state, "epoch": 3}, tmp_path / "medsam.pth")
    identity = load_backbone(tmp_path / "medsam.pth").identity
    assert identity != backbone.identity
    with pytest.raises(BapmosError, match="--backbone"):
        open_backbone(identity=identity)
    with pytest.raises(BapmosError, match="not the backbone"):
        open_backbone(tmp_path / "medsam.pth", backbone.identity)
    weights.import_weights(tmp_path / "medsam.pth")
    assert open_backbone(identity=identity).identity == identity
    assert open_backbone().is_stock


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("kind", ["truncated", "empty", "text", "other", "code", "absent"])
@pytest.mark.parametrize("ending", [".safetensors", ".pth"])
def test_wrong_weights_are_refused(tmp_path, kind, ending):
    path, tensors = tmp_path / f"weights{ending}", {"layer.weight": torch.zeros(300)}
    (safetensors.torch.save_file if ending == ".safetensors" else torch.save)(tensors, path)
    if kind == "code":
        torch.save(RunsCode(tmp_path / "ran"), path)
    elif kind == "absent":
        path.unlink()
    elif kind != "other":
        path.write_bytes({"truncated": path.read_bytes()[:700], "empty": b""}.get(kind, b"hello"))
    with pytest.raises(BapmosError, match=r"\.pth"):
        open_backbone(path)
    assert not (tmp_path / "ran").exists()


def test_a_download_with_another_hash_is_refused(monkeypatch):
    monkeypatch.setattr(weights, "SHA256", "0" * 64)
    with pytest.raises(BapmosError, match="published hash"):
        open_backbone()


def test_no_network_is_one_line_that_says_how_to_import(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = subprocess.run(
            [sys.executable, "-m", "bapmos", "demo", "--quick", "--out", tmp_path / "demo"],
            env=os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_ENDPOINT": endpoint},
            capture_output=True,
            text=True,
        )
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert "bapmos weights FILE" in line
    assert not (tmp_path / "demo").exists()


def test_a_gpu_that_fails_its_first_kernel_gives_way_to_the_cpu(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nmore")

    choose_device("cpu")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    device = choose_device()
    assert device.torch_device.type == "cpu"
    assert "no kernel image" in device.description
    with pytest.raises(BapmosError, match=r"no kernel image.*--device cpu"):
        choose_device("cuda")


def test_the_cache_stays_under_its_limit_and_keeps_what_is_used(tmp_path):
    cache = EmbeddingCache(tmp_path / "cache", limit_bytes=50_000)
    for n in range(60):
        cache.put(f"key{n}", np.full(1000, n, np.float16))
        os.utime(tmp_path / "cache" / f"key{n}.npy", (n, n))
        assert cache.get("key0") is not None
        assert sum(f.stat().st_size for f in (tmp_path / "cache").iterdir()) <= 50_000
    assert cache.get("key1") is None
    assert cache.get("key59")[0] == 59


@pytest.mark.skipif(os.name == "nt", reason="On Windows the profile's folder is what is private.")
def test_the_cache_is_private(tmp_path):
    EmbeddingCache(tmp_path / "cache").put("key", np.zeros(3))
    for path in (tmp_path / "cache", tmp_path / "cache" / "key.npy"):
        assert path.stat().st_mode & 0o077 == 0


def test_embeddings_are_the_same_cold_warm_and_after_damage(backbone, tmp_path):
    canvas = np.random.default_rng(0).integers(0, 255, (90, 112), np.uint8)

    def embed(source):
        embedder = Embedder(backbone, 112, choose_device(), EmbeddingCache(tmp_path))
        return embedder.fetch([embedder.key(canvas)], source)

    cold = embed(lambda _: canvas)
    assert torch.equal(cold, embed(lambda _: pytest.fail("encoded again")))
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:500])
    assert torch.equal(cold, embed(lambda _: canvas))


def test_the_key_changes_with_pixels_size_and_precision(backbone):
    canvas, fp32 = np.zeros((8, 8), np.uint8), choose_device("cpu", full_precision=True)
    half = type(fp32)(fp32.torch_device, "fp16", "")
    cases = [(112, fp32, canvas), (224, fp32, canvas), (112, half, canvas), (112, fp32, canvas + 1)]
    assert len({Embedder(backbone, size, device).key(c) for size, device, c in cases}) == 4
