"""Cases come in from clinics' files, and go back out."""

import numpy as np
import pytest
import slicer

from bapmos.datasets.dataset import open_dataset
from bapmos.errors import BapmosError
from bapmos.files.export import write_segmentation
from bapmos.files.images import read_image, write_image
from bapmos.files.labels import read_segmentation
from bapmos.geometry.image import Image
from BAPMOSLib import Handover
from BAPMOSLib.Volumes import addVolume
from support.dicom import write_series
from support.scene import dice, put_under


@pytest.fixture
def series(phantom, tmp_path):
    write_series(phantom[0], tmp_path / "Müller")
    return tmp_path / "Müller"


def run(clinic, request):
    clinic.workspace.say("")
    clinic.workspace.run(request, "", lambda _result: None)
    clinic.settle()
    return clinic.workspace.message


def open_case(clinic, path):
    clinic.workspace.openCase(path, clinic.select)
    clinic.settle()


def test_a_series_opens_as_one_volume_with_its_structure_set_as_reference(clinic, series, phantom):
    write_segmentation(phantom[1], series / "RS.dcm", read_image(series))
    open_case(clinic, series)
    assert (clinic.case.image.pixels == phantom[0].pixels).all()
    reference = clinic.case.reference
    prostate = reference.GetSegmentation().GetSegmentIdBySegmentName("Prostate")
    found = slicer.util.arrayFromSegmentBinaryLabelmap(reference, prostate, clinic.case.volume)
    assert dice(found > 0, clinic.truth["Prostate"]) > 0.99


def test_a_file_that_cannot_be_read_leaves_the_case_as_it_is(clinic, tmp_path):
    case = clinic.case
    (tmp_path / "cut.nrrd").write_bytes(b"NRRD0004\ntype: uint8")
    open_case(clinic, tmp_path / "cut.nrrd")
    assert "cut.nrrd" in clinic.workspace.message
    assert clinic.case is case


def test_a_structure_set_lies_on_the_original_images_wherever_the_volume_was_moved(clinic, series):
    open_case(clinic, series)
    put_under(clinic.case.volume, [[0, -1, 0, 20], [1, 0, 0, 0], [0, 0, 1, 7], [0, 0, 0, 1]])
    clinic.workspace.tick()
    for name in ("Prostate", "Urethra"):
        clinic.paint(clinic.truth[name], name)
    clinic.work.rename(clinic.organ().segmentId, "target")
    clinic.work.accept([clinic.organ("target").segmentId])
    assert Handover.unaccepted(clinic.case) == ["Urethra"]
    path = series.with_name("RS.dcm")
    assert not run(clinic, Handover.export(clinic.case, path, overwrite=False))
    written = read_segmentation(path, read_image(series)).masks
    assert list(written) == ["target", "Urethra"]
    assert dice(written["target"], clinic.truth["Prostate"]) > 0.99
    assert "already exists" in run(clinic, Handover.export(clinic.case, path, overwrite=False))


def test_a_volume_that_slicer_loaded_is_matched_to_its_originals(clinic, series, phantom, tmp_path):
    image, path = phantom[0], tmp_path / "RS.dcm"
    reversed_by_slicer = addVolume(Image(image.pixels[::-1].copy(), image.grid), "Loaded")
    reversed_by_slicer.SetKToRASDirection(0, 0, -1)
    clinic.select(reversed_by_slicer)
    clinic.paint(clinic.truth["Prostate"][::-1].copy())
    assert Handover.needsOriginals(clinic.case, path)
    write_series(Image(255 - image.pixels, image.grid), tmp_path / "other")
    wrong = Handover.export(clinic.case, path, False, tmp_path / "other")
    assert "another scan" in run(clinic, wrong)
    assert not run(clinic, Handover.export(clinic.case, path, False, series))
    written = read_segmentation(path, read_image(series)).masks
    assert dice(written["Prostate"], clinic.truth["Prostate"]) > 0.99


@pytest.mark.parametrize("ending", [".seg.nrrd", ".nii.gz"])
def test_exported_files_go_with_the_image_that_slicer_read(clinic, phantom, tmp_path, ending):
    write_image(phantom[0], tmp_path / "scan.nii.gz")
    logic = slicer.modules.volumes.logic()
    clinic.select(logic.AddArchetypeVolume(str(tmp_path / "scan.nii.gz"), "Scan", 0))
    for name in ("Prostate", "Urethra"):
        clinic.paint(clinic.truth[name], name)
    assert not run(clinic, Handover.export(clinic.case, tmp_path / f"out{ending}", False))
    written = read_segmentation(tmp_path / f"out{ending}", read_image(tmp_path / "scan.nii.gz"))
    assert all(np.array_equal(mask, clinic.truth[name]) for name, mask in written.masks.items())


def test_only_accepted_organs_join_the_training_set(clinic, tmp_path):
    for name in ("Prostate", "Rectum"):
        clinic.paint(clinic.truth[name], name)
    with pytest.raises(BapmosError, match="Only accepted"):
        Handover.addToTrainingSet(clinic.case, tmp_path)
    clinic.work.rename(clinic.organ().segmentId, "Our name for it")
    clinic.work.accept([clinic.case.state.organs[0].segmentId])
    assert not run(clinic, Handover.addToTrainingSet(clinic.case, tmp_path))
    (case,) = open_dataset(tmp_path).cases
    masks = case.load()[1].masks
    assert list(masks) == ["Prostate"]
    assert (masks["Prostate"] == clinic.truth["Prostate"]).all()
