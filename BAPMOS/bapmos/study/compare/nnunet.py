"""The nnU-Net v2 baseline: its own 2D planning, training and prediction, in child processes."""

import hashlib
import importlib.util
import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image
from scipy import ndimage

from bapmos.errors import BapmosError, explain
from bapmos.files.atomic import whole_folder
from bapmos.geometry.image import pixel_hash
from bapmos.organs import Organ
from bapmos.progress import Reporter, Stopwatch, counted
from bapmos.training.examples import Example

EPOCHS: tuple[int, ...] = (1, 5, 10, 20, 50, 100, 250, 500, 750, 1000, 2000, 4000, 8000)
_DATASET, _IGNORED = "Dataset001_Study", -1
# Runs one of nnU-Net's commands until the input closes. Killing it would strand its workers.
_CHILD = """
import importlib.metadata, multiprocessing, os, sys, threading
line = os.dup(0)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # On Windows, a read of 0 stalls imports.
def end():
    os.read(line, 1)
    for worker in multiprocessing.active_children():
        worker.kill()
    os._exit(1)
threading.Thread(target=end, daemon=True).start()
os.environ.update({f"nnUNet_{p}": os.path.abspath(p) for p in ("raw", "preprocessed", "results")})
os.environ.update(nnUNet_wandb_enabled="0", MPLBACKEND="agg")
os.environ.setdefault("nnUNet_compile", "0")  # It would need a C compiler.
os.environ.setdefault("nnUNet_def_n_proc", "1")
if "cpu" in sys.argv:
    os.environ.setdefault("nnUNet_n_proc_DA", "0")
import torch
multiprocessing.cpu_count = torch.get_num_threads  # Or it takes every core, whatever was asked.
del sys.argv[0]
importlib.metadata.distribution("nnunetv2").entry_points[sys.argv[0]].load()()
"""


def installed() -> bool:
    """Whether the optional extra is there."""
    return importlib.util.find_spec("nnunetv2") is not None


def check(epochs: int) -> None:
    """Refuse a run that cannot be made."""
    if epochs not in EPOCHS:
        raise BapmosError(f"nnU-Net cannot train for {epochs} epochs. Use one of {EPOCHS}.")
    if not installed():
        raise BapmosError("nnU-Net is not installed. Install it with: pip install nnunetv2")


def nnunet_masks(
    organs: Sequence[Organ],
    learn: Sequence[Example],
    watch: Sequence[Example],
    test: Sequence[Example],
    folder: Path,
    epochs: int,
    device: str,
    progress: Reporter,
) -> list[dict[int, np.ndarray]]:
    """Each organ's mask on each `test` slice. The same slices and `epochs` resume in `folder`."""
    if not (learn and watch and test):
        raise BapmosError("nnU-Net needs training, validation and test slices. Add patients.")
    check(epochs)
    work, classes = export(organs, learn, watch, folder, progress)
    if not (work / "planned").exists():
        plan = "plan_and_preprocess -d 1 -c 2d -npfp 1 -np 1 --clean --no_pbar"
        _run("Planning nnU-Net", plan, work, 1, progress)
        (work / "planned").touch()
    trainer = "nnUNetTrainer" + {1: "_1epoch", 1000: ""}.get(epochs, f"_{epochs}epochs")
    fold = work / "results" / _DATASET / f"{trainer}__nnUNetPlans__2d" / "fold_0"
    for checkpoint in list(fold.glob("*.pth")):
        if not zipfile.is_zipfile(checkpoint):  # It was stopped while saving.
            checkpoint.unlink()
    options = f"-tr {trainer} -device {device}"
    if not (fold / "checkpoint_final.pth").exists():
        _run("Training nnU-Net", f"train 1 2d 0 --c {options}", work, epochs, progress)
    with whole_folder(work / "test", overwrite=True) as images:
        for n, example in enumerate(counted("Exporting test slices", test, progress)):
            _save(example.canvas, images / f"{n:06}_0000.png")
    predict = f"predict -d 1 -c 2d -f 0 -i test -o found -npp 0 -nps 0 {options}"
    _run("Predicting with nnU-Net", predict, work, len(test), progress)
    return [
        read_masks(work / "found" / f"{n:06}.png", classes, organs, example.frame.shape)
        for n, example in enumerate(counted("Reading nnU-Net's contours", test, progress))
    ]


def export(
    organs: Sequence[Organ],
    learn: Sequence[Example],
    watch: Sequence[Example],
    folder: Path,
    progress: Reporter,
) -> tuple[Path, list[int]]:
    """Write the dataset into a subfolder named after its content, so no stale checkpoint is used.

    Returns that, and the organs that each label stands for, as bits: an organ inside its parent
    has one label and outside it another.
    """
    examples, codes = (*learn, *watch), _codes(organs, learn, watch, progress)
    seen, digest = {0}, hashlib.sha256(f"{len(learn)}".encode())
    for example, code in zip(examples, codes, strict=True):
        seen.update(np.unique(code).tolist())
        digest.update(f"{pixel_hash(example.canvas)}{pixel_hash(code)}".encode())
    classes, work = sorted(seen - {_IGNORED}), folder.resolve() / digest.hexdigest()[:12]
    for private in (folder, work):
        private.mkdir(0o700, parents=True, exist_ok=True)
    with whole_folder(work / "raw" / _DATASET, overwrite=True) as raw:
        names = [f"{n:06}" for n in range(len(examples))]
        for n, code in enumerate(counted("Exporting slices", codes, progress)):
            flat = np.where(code == _IGNORED, len(classes), np.searchsorted(classes, code))
            _save(examples[n].canvas, raw / "imagesTr" / f"{names[n]}_0000.png")
            _save(flat, raw / "labelsTr" / f"{names[n]}.png")
        labels = {f"organs_{code:b}" if code else "background": n for n, code in enumerate(classes)}
        labels |= {"ignore": len(classes)} if _IGNORED in seen else {}
        about = {"channel_names": {"0": "US"}, "file_ending": ".png", "numTraining": len(names)}
        (raw / "dataset.json").write_text(json.dumps(about | {"labels": labels}))
        split = {"train": names[: len(learn)], "val": names[len(learn) :]}
        (raw / "splits_final.json").write_text(json.dumps([split]))
    return work, classes


def read_masks(
    path: Path, classes: Sequence[int], organs: Sequence[Organ], shape: tuple[int, int]
) -> dict[int, np.ndarray]:
    """Every organ's mask in a picture of labels, resized to `shape`."""
    with PIL.Image.open(path) as picture:
        code = np.take(classes, np.asarray(picture))
    masks = {n: _resized(code >> n & 1, shape) for n in range(len(organs))}
    numbers = {organ.name: n for n, organ in enumerate(organs)}
    for n, organ in enumerate(organs):
        if organ.inside in numbers and masks[n].any():
            parent = masks[numbers[organ.inside]]
            parent |= masks[n] & ndimage.binary_fill_holes(parent)
    return masks


def _codes(
    organs: Sequence[Organ], learn: Sequence[Example], watch: Sequence[Example], report: Reporter
) -> list[np.ndarray]:
    """For each pixel of each canvas, a bit for each organ on it.

    An unlabelled organ is ignored only where some training slice has it. To ignore all background
    would leave none to learn from when most slices lack an organ.
    """
    parents, roots = {o.name: o.inside for o in organs if o.inside}, [o.name for o in organs]
    for _ in organs:
        roots = [parents.get(name, name) for name in roots]
    kin = [sum(1 << n for n, other in enumerate(roots) if other == root) for root in roots]
    reach, codes = np.zeros((len(organs), *[learn[0].frame.input_size] * 2), bool), []
    for k, example in enumerate(counted("Labelling slices", (*learn, *watch), report)):
        code = np.zeros(example.canvas.shape, np.min_scalar_type(-(1 << len(organs))))
        for n in sorted(example.packed):
            mask = _resized(example.mask(n), code.shape)
            code[mask] = code[mask] & kin[n] | 1 << n
            reach[n, : len(code), : code.shape[1]] |= mask & (k < len(learn))
        codes.append(code)
    for example, code in zip((*learn, *watch), codes, strict=True):
        for n in np.flatnonzero(np.logical_not(example.labelled)).tolist():
            code[reach[n, : len(code), : code.shape[1]] & (code & ~kin[n] == 0)] = _IGNORED
    return codes


def _save(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    PIL.Image.fromarray(pixels.astype(np.uint8)).save(path)


def _resized(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    picture = PIL.Image.fromarray(mask.astype(np.uint8) * 255)
    return np.asarray(picture.resize((shape[1], shape[0]), PIL.Image.Resampling.BILINEAR)) > 127


def _run(stage: str, command: str, work: Path, total: int, report: Reporter) -> None:
    log, stopwatch = work / f"{command.split()[0]}.log", Stopwatch(stage, total, report)
    line = [sys.executable, "-Xutf8", "-uPc", _CHILD, *f"nnUNetv2_{command}".split()]
    with (
        log.open("wb") as out,
        subprocess.Popen(line, stdin=subprocess.PIPE, stdout=out, stderr=out, cwd=work) as child,
    ):
        epochs: list[bytes] = []
        while child.poll() is None:
            text, begun = log.read_bytes(), bool(epochs)
            epochs = re.findall(rb": Epoch (\d+)", text)
            if epochs and not begun:  # It may have resumed.
                stopwatch = Stopwatch(stage, total, report, int(epochs[0]))
            stopwatch(int(epochs[-1]) if epochs else text.count(b"everything_on_device: "))
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.5)
    if child.returncode:
        errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", log.read_text("utf8", "replace"))
        cause = errors[-1] if errors else f"exit status {child.returncode}"
        cause = (explain(RuntimeError(cause)) or cause).rstrip(". ")
        raise BapmosError(f"{stage} failed: {cause}. See {log}.")
    stopwatch(total)
