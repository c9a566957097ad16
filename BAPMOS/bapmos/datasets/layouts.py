"""Which label files belong to which image, in each way that sites arrange them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bapmos.datasets.problems import Problem
from bapmos.datasets.splits import Split, split_named
from bapmos.errors import BapmosError, flaw
from bapmos.files.contents import FoundImage, contents, image_names
from bapmos.files.declarations import distinct
from bapmos.files.endings import IMAGE_FOLDERS, LABEL_FOLDERS, case_name, ending, is_raster, visible
from bapmos.files.terminology import organ_in, term_for

_IMAGE_WORDS = {"image", "images", "img", "imgs", "scans", "volumes", "dicom", "data", "patients"}


@dataclass(frozen=True)
class CaseFiles:
    """The files of one case, and the `patient` and `split` that their place suggests."""

    name: str
    image: FoundImage
    labels: tuple[Path, ...]
    patient: str
    split: Split | None


def is_nnunet(folder: Path) -> bool:
    """Whether `folder` is in nnU-Net's raw layout."""
    return (folder / IMAGE_FOLDERS[0]).is_dir()


def find_cases(folder: Path) -> tuple[list[CaseFiles], list[Problem]]:
    """Every image under `folder` with its label files, and the files that fit no case."""
    return _nnunet_cases(folder) if is_nnunet(folder) else _free_cases(folder)


def _nnunet_cases(folder: Path) -> tuple[list[CaseFiles], list[Problem]]:
    cases: dict[str, CaseFiles] = {}
    problems = []
    for images, labels in zip(IMAGE_FOLDERS, LABEL_FOLDERS, strict=True):
        by_case: dict[str, list[Path]] = defaultdict(list)
        for path in _files(folder / labels):
            by_case[_name(path)].append(path)
        for path in _files(folder / images):
            name = _name(path)
            if re.search(r"_000[1-9]$", name) and name[:-5] in cases:
                message = f"{path} is a further channel, and is not used. Keep only _0000."
                problems.append(Problem(message, name[:-5]))
            elif name in cases:
                message = f"{path} has the name of {cases[name].image.path}. Rename one of them."
                problems.append(Problem(message, path.name, left_out=True))
            else:
                split: Split | None = "test" if images == IMAGE_FOLDERS[1] else None
                own = tuple(by_case.pop(name, ()))
                cases[name] = CaseFiles(name, FoundImage(path.parent, path), own, name, split)
        for name, paths in by_case.items():
            message = f"{paths[0]} has no image. Add {images}/{name}_0000{ending(paths[0])}."
            problems.append(Problem(message, name, left_out=True))
    return list(cases.values()), problems


def _name(path: Path) -> str:
    return case_name(path if ending(path) else Path(path.stem))


def _files(folder: Path) -> list[Path]:
    """All but the data files of two-file formats, so that one in a wrong format is reported."""
    paths = visible(folder) if folder.is_dir() else []
    return [path for path in paths if path.suffix.lower() not in (".raw", ".zraw", ".db", ".ini")]


def _free_cases(root: Path) -> tuple[list[CaseFiles], list[Problem]]:
    found = contents(root)
    problems = [
        Problem(message, path.relative_to(root).as_posix(), left_out=True)
        for path, message in found.failures.items()
    ]
    index = _Index(root, found.images)
    labels: dict[FoundImage, list[Path]] = defaultdict(list)
    for path in found.labels:
        try:
            labels[index.image_of(path)].append(path)
        except (BapmosError, OSError) as error:
            name = path.relative_to(root).as_posix()
            problems.append(Problem(flaw(error), name, left_out=True))

    cases = []
    sharing = Counter(image.folder for image in found.images)
    for name, image in zip(distinct(image_names(root, found.images)), found.images, strict=True):
        failed = [path for path in found.failures if path.parent == image.folder]
        if failed and sharing[image.folder] == 1:
            # It may be a slice at one end, or an organ, and nothing else would show the loss.
            message = f"{failed[0].name} in its folder cannot be read. Replace or remove it."
            problems.append(Problem(message, name, left_out=True))
            continue
        parts = image.folder.relative_to(root).parts
        split = next((split for part in parts if (split := split_named(part))), None)
        patient = (image.series and image.series.patient_id) or _patient_folder(root, image.folder)
        cases.append(CaseFiles(name, image, tuple(labels[image]), patient or name, split))
    return cases, problems


def _patient_folder(root: Path, folder: Path) -> str:
    """The first folder below `root` that is not named for what it holds, like `labels`."""
    for part in folder.relative_to(root).parts:
        generic = part.casefold() in _IMAGE_WORDS or split_named(part) or term_for(part)
        if organ_in(part) and not generic:
            return part
    return ""


class _Index:
    """Images by what their labels know of them, so that pairing takes no search."""

    def __init__(self, root: Path, images: Sequence[FoundImage]) -> None:
        self._root = root
        self._under: dict[Path, list[FoundImage]] = defaultdict(list)
        self._named: dict[tuple[Path, str], list[FoundImage]] = defaultdict(list)
        self._dicom = [image for image in images if image.series is not None]
        for image in images:
            for folder in self._upwards(image.folder):
                self._under[folder].append(image)
                self._named[folder, case_name(image.path).casefold()].append(image)

    def image_of(self, path: Path) -> FoundImage:
        """The image that the label file refers to, is named after, or is alone with."""
        referred: list[FoundImage] = []
        refers = False
        if not is_raster(path):
            from bapmos.files.dicom.labels import referred_images
            from bapmos.files.dicom.structures import read_structures

            references = read_structures(path).references
            referred, refers = referred_images(references, self._dicom), any(references.series_uids)
            if len(referred) == 1:
                return referred[0]
        name = case_name(path).casefold()
        ends = [len(name), *reversed([match.start() for match in re.finditer(r"[\W_]", name)])]
        keys = [*(name[:end] for end in ends), organ_in(name), path.parent.name.casefold()]
        patient = _patient_folder(self._root, path.parent)
        for folder in self._upwards(path.parent):
            for candidates in (
                [image for image in referred if image.folder.is_relative_to(folder)],
                *(self._named.get((folder, key), []) for key in keys),
                self._under.get(folder, []),
            ):
                if len(candidates) != 1:
                    continue
                # Never another patient's image, nor another series than the one named.
                (image,) = candidates
                other_series = refers and image.series is not None and image not in referred
                if patient in ("", *self._owners(image)) and not other_series:
                    return image
        raise BapmosError(
            f"No one image belongs to {path}. Add the series that it refers to, start its name "
            "with the image's, or put the two in a folder of their own."
        )

    def _owners(self, image: FoundImage) -> tuple[str, str]:
        return _patient_folder(self._root, image.folder), case_name(image.path)

    def _upwards(self, folder: Path) -> list[Path]:
        return [folder, *folder.parents][: len(folder.relative_to(self._root).parts) + 1]
