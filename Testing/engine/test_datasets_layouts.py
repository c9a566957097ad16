import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from bapmos.datasets.adding import add_case
from bapmos.datasets.dataset import open_dataset, scan_dataset
from bapmos.datasets.names import save_names
from bapmos.errors import BapmosError
from bapmos.files.export import write_segmentation
from bapmos.files.images import read_image, write_image
from bapmos.files.nesting import flatten
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image
from bapmos.geometry.margins import Margin, add_margin
from bapmos.organs import DEFAULT_NAMES
from support.contoured import GRID, assert_same_masks, contoured
from support.dicom import write_series

SLICE = Grid((40, 36, 1))
SITE_NAMES = ("target", "Harnröhre", "Body")


def nnunet(folder, seeds, labels=None, **description):
    for seed in seeds:
        image, contours = contoured(seed, SLICE, ["A"])
        write_image(image, folder / "imagesTr" / f"c{seed}_0000.png")
        write_image(Image(flatten(contours), SLICE), folder / "labelsTr" / f"c{seed}.png")
    fields = {"labels": labels or {"background": 0, "Gland": 1}, "file_ending": ".png"}
    (folder / "dataset.json").write_text(json.dumps(fields | description))
    return folder


def planned(folder, seed, patient_id, names=SITE_NAMES):
    """A planning system's export of one scan. Returns the slices' files."""
    image, contours = contoured(seed, names=names)
    paths = write_series(image, folder, patient_id, prefix=f"US{seed}_")
    write_segmentation(contours, folder / f"RS{seed}.dcm", read_image(paths[0]))
    return paths


def splits(dataset):
    return {case.name: case.split for case in dataset.cases}


def messages(dataset):
    return "\n".join(map(str, dataset.problems))


def test_each_bad_case_is_named_and_the_rest_are_kept(tmp_path):
    nnunet(tmp_path, range(8))
    (tmp_path / "labelsTr" / "c1.png").unlink()
    (tmp_path / "imagesTr" / "c2_0000.png").unlink()
    (tmp_path / "imagesTr" / "c3_0000.png").write_bytes(b"\x89PNG")
    for name, values in (("c4", np.ones((1, 9, 9))), ("c5", np.zeros(SLICE.shape))):
        labels = Image(values.astype(np.uint8), Grid(values.shape[::-1]))
        write_image(labels, tmp_path / "labelsTr" / f"{name}.png", overwrite=True)
    (tmp_path / "imagesTr" / "c6_0000.png").rename(tmp_path / "imagesTr" / "c6_0000.tif")
    (tmp_path / "cases.csv").write_text("case,patient\nc0,p\nc9,q\n")
    dataset = open_dataset(tmp_path)
    assert [case.name for case in dataset.cases] == ["c0", "c7"]
    left_out = {problem.case: problem.message for problem in dataset.problems if problem.left_out}
    for name, cause in {
        "c1": "No contours",
        "c2": "no image",
        "c3": "truncated",
        "c4": "do not fit",
        "c5": "nothing contoured",
        "c6": "no known format",
    }.items():
        assert cause in left_out.pop(name)
    assert not left_out
    assert "lists c9" in messages(dataset)
    assert "no patient for c7" in messages(dataset)


def test_a_folder_without_a_usable_case_is_refused_for_training(tmp_path):
    with pytest.raises(BapmosError, match="No images were found"):
        open_dataset(tmp_path)


def test_dataset_json_declares_values_nesting_and_ends(tmp_path):
    labels = {"0": "background", "1": "Gland", "4": "Never"}
    dataset = open_dataset(nnunet(tmp_path, [0], labels, organs={"gland": {"open_ended": True}}))
    assert [(o.name, o.value, o.open_ended) for o in dataset.organs] == [("Gland", 1, True)]
    assert "No case has a contour of Never" in messages(dataset)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"labels": {"A": [1, 2]}}, "one number"),
        ({"labels": {"A": 1, "B": 1}}, "repeats"),
        ({"labels": {"A": 1, "a": 2}}, "repeats"),
        ({"labels": {"A": 1}, "organs": {"A": {"inside": "B"}}}, "Unknown organ 'B'"),
        ({"labels": {"A": 1}, "organs": {"A": {"open_ended": "no"}}}, "true or false"),
    ],
)
def test_a_wrong_dataset_json_is_refused(tmp_path, fields, cause):
    (tmp_path / "dataset.json").write_text(json.dumps(fields))
    with pytest.raises(BapmosError, match=cause):
        scan_dataset(tmp_path)


def test_a_split_by_patient_lasts_as_cases_are_added(tmp_path):
    nnunet(tmp_path, range(9))
    assert set(splits(open_dataset(tmp_path)).values()) == {"train"}
    before = splits(scan_dataset(nnunet(tmp_path, range(9, 12))))
    assert not (tmp_path / "splits.csv").exists()
    assert splits(open_dataset(tmp_path)) == before
    assert Counter(before.values()) == {"train": 8, "val": 2, "test": 2}

    nnunet(tmp_path, range(12, 41))
    held_out = next(name for name, split in before.items() if split == "test")
    (tmp_path / "cases.csv").write_text(f"case,patient\n{held_out},Same\nc40,same\n")
    after = splits(open_dataset(tmp_path))
    assert before.items() <= after.items()
    assert after["c40"] == "test"
    assert Counter(after.values()) == {"train": 28, "val": 6, "test": 7}


def test_a_patient_in_two_splits_and_a_duplicate_image_are_held_out_together(tmp_path):
    nnunet(tmp_path, range(4))
    shutil.copy(tmp_path / "imagesTr" / "c2_0000.png", tmp_path / "imagesTr" / "c3_0000.png")
    rows = "case,patient,split\nc0,p,train\nC1.png,p,Validation\nc2,q,train\nc3,r,test\n"
    (tmp_path / "cases.csv").write_text(rows)
    dataset = open_dataset(tmp_path)
    assert splits(dataset) == {"c0": "val", "c1": "val", "c2": "test", "c3": "test"}
    assert "c3: Its image is that of c2" in messages(dataset)
    assert "Patient p has cases in train and val" in messages(dataset)


def test_a_split_that_cannot_be_saved_is_used_and_reported(tmp_path, monkeypatch):
    nnunet(tmp_path, range(10))
    monkeypatch.setattr("os.access", lambda *_: False)
    dataset = open_dataset(tmp_path)
    assert set(splits(dataset).values()) == {"train", "val", "test"}
    assert "could not be saved" in messages(dataset)


def test_a_folder_for_each_patient_with_labels_in_any_form(tmp_path):
    image, contours = contoured()
    write_image(image, tmp_path / "p1" / "first" / "us.nrrd")
    write_segmentation(contours, tmp_path / "p1" / "first" / "Segmentation.seg.nrrd", image)
    write_image(contoured(1)[0], tmp_path / "p1" / "second" / "us.nii.gz")
    for name, mask in contours.masks.items():
        path = tmp_path / "p1" / "second" / "masks" / f"{name.lower()}.nii.gz"
        write_image(Image(mask.astype(np.uint8) * 255, GRID), path)
    write_series(contoured(2)[0], tmp_path / "p2" / "US", patient_id="")
    write_segmentation(contours, tmp_path / "p2" / "RS" / "rs.dcm", read_image(tmp_path / "p2"))
    write_segmentation(contours, tmp_path / "p3" / "us.seg.nrrd", None)

    dataset = open_dataset(tmp_path)
    assert [(case.name, case.patient) for case in dataset.cases] == [
        ("p1_first", "p1"),
        ("p1_second", "p1"),
        ("p2_US", "p2"),
    ]
    assert dataset.organs == contours.organs
    for case in dataset.cases:
        assert_same_masks(case.load()[1], contours)
    assert [problem.case for problem in dataset.problems] == ["p3/us.seg.nrrd"]


def test_images_and_labels_in_parallel_folders_pair_by_name(tmp_path):
    for seed, name in enumerate(["prostate_1", "prostate_10"]):
        image, contours = contoured(seed, SLICE, ["A"])
        write_image(image, tmp_path / "images" / f"{name}.png")
        mask = Image(np.roll(flatten(contours), seed), SLICE)
        write_image(mask, tmp_path / "labels" / f"{name}.png")
    dataset = open_dataset(tmp_path)
    assert [case.files.labels[0].name for case in dataset.cases] == [
        "prostate_1.png",
        "prostate_10.png",
    ]
    assert len({case.patient for case in dataset.cases}) == 2
    assert [organ.name for organ in dataset.organs] == ["Label_1"]


@pytest.mark.parametrize("pattern", ["{case}_{organ}.png", "masks/{organ}/{case}.png"])
def test_a_mask_has_the_same_name_whether_or_not_it_is_its_cases_only_one(tmp_path, pattern):
    names = ["tumor", "cyst"] if "_" in pattern else ["Prostate", "Urethra"]
    for count in (1, 2):
        image, contours = contoured(count, SLICE, names[:count])
        write_image(image, tmp_path / f"c{count}.png")
        for organ, mask in contours.masks.items():
            path = tmp_path / pattern.format(case=f"c{count}", organ=organ)
            write_image(Image(mask.astype(np.uint8) * 255, SLICE), path)
    dataset = open_dataset(tmp_path)
    assert [set(case.contoured) for case in dataset.cases] == [set(names[:1]), set(names)]


def test_a_structure_set_of_an_absent_series_spoils_no_other_case(tmp_path):
    planned(tmp_path, 0, "ID1", DEFAULT_NAMES)
    for path in planned(tmp_path, 1, "ID1"):
        path.unlink()
    dataset = open_dataset(tmp_path)
    assert [case.contoured for case in dataset.cases] == [DEFAULT_NAMES]
    assert [problem.case for problem in dataset.problems] == ["RS1.dcm"]


def test_a_mixed_export_is_sorted_by_reference_and_named_by_the_table(tmp_path):
    for seed, patient_id in enumerate(["ID1", "ID1", "ID2"]):
        planned(tmp_path, seed, patient_id)
    (tmp_path / "RS2.dcm").write_bytes((tmp_path / "RS2.dcm").read_bytes()[:3000])
    dataset = open_dataset(tmp_path)
    assert [case.patient for case in dataset.cases] == ["ID1", "ID1"]
    assert [(o.name, o.inside) for o in dataset.organs] == [
        ("Prostate", None),
        ("Urethra", "Prostate"),
    ]
    assert "RS2.dcm is truncated" in messages(dataset)
    assert "No organ is proposed for Body" in messages(dataset)

    save_names(tmp_path, {"body": "Rectum"})
    for seed, case in enumerate(open_dataset(tmp_path).cases):
        image, contours = case.load()
        assert image.digest == contoured(seed)[0].digest
        assert_same_masks(contours, contoured(names=DEFAULT_NAMES[:3])[1])


def test_a_case_with_an_unreadable_slice_is_left_out(tmp_path):
    planned(tmp_path / "a", 0, "ID1")
    planned(tmp_path / "b", 1, "ID2")[-1].write_bytes(b"")
    dataset = open_dataset(tmp_path)
    assert [case.name for case in dataset.cases] == ["a"]
    assert "b (left out)" in messages(dataset)


def test_what_is_not_contoured_is_unlabelled_and_not_empty(tmp_path):
    image, contours = contoured()
    add_case(tmp_path, image, contours, name="whole")
    contours.masks["Bladder"][:], contours.masks["Rectum"][1::2] = False, False
    add_case(tmp_path, contoured(1)[0], contours, name="part")
    dataset = open_dataset(tmp_path)
    part = dataset.cases[0].load()[1]
    assert dataset.cases[0].contoured == DEFAULT_NAMES[:3]
    assert not part.labelled_slices(dataset.organs[3]).any()
    assert part.labelled_slices(dataset.organs[2]).tolist() == [True, False] * 4


def test_an_added_case_takes_the_datasets_names_and_keeps_its_overlap(tmp_path):
    nnunet(tmp_path, [0], numTraining=1, note="mine")
    image, contours = contoured(1, names=["Prostate", "Lesion"])
    name = add_case(tmp_path, image, contours, patient="=p")
    dataset = open_dataset(tmp_path)
    added = next(case for case in dataset.cases if case.name == name)
    assert added.patient == "=p"
    assert added.load()[0].digest == image.digest
    assert_same_masks(added.load()[1], contoured(names=["Gland", "Lesion"])[1])
    description = json.loads((tmp_path / "dataset.json").read_text())
    assert (description["numTraining"], description["note"]) == (2, "mine")


def test_a_margin_is_kept_with_its_case_but_is_no_organ_to_learn(tmp_path):
    image, contours = contoured()
    add_case(tmp_path, image, add_margin(contours, "CTV", "Prostate", Margin.uniform(2)))
    dataset = open_dataset(tmp_path)
    assert dataset.organs == contours.organs
    assert "CTV" in [entry.name for entry in dataset.names]


def test_a_scan_is_added_once_and_replaced_on_request(tmp_path):
    image, contours = contoured()
    add_case(tmp_path, image, contours)
    with pytest.raises(BapmosError, match="already has the case"):
        add_case(tmp_path, image, contours)
    contours.masks["Rectum"][3] |= contours.masks["Prostate"][3]
    add_case(tmp_path, image, contours, overwrite=True)
    (case,) = open_dataset(tmp_path).cases
    assert_same_masks(case.load()[1], contours)


def test_an_added_dicom_case_joins_its_patient_under_a_pseudonym(tmp_path):
    planned(tmp_path / "site" / "a", 0, "SECRET7", DEFAULT_NAMES)
    image, contours = contoured(1)
    write_series(image, tmp_path / "new", "SECRET7")
    add_case(tmp_path / "site", read_image(tmp_path / "new"), contours, name="b")
    dataset = open_dataset(tmp_path / "site")
    assert [(case.name, case.patient) for case in dataset.cases] == [
        ("a", "SECRET7"),
        ("b", "SECRET7"),
    ]
    assert not dataset.problems
    written = [path for path in (tmp_path / "site").rglob("*.*") if path.parent.name != "a"]
    assert not [path for path in written if b"SECRET7" in path.read_bytes()]


def test_a_refused_addition_changes_nothing(tmp_path):
    nnunet(tmp_path, [0])
    (tmp_path / "cases.csv").write_text("case,split\nc0,test\n")
    image, contours = contoured(1)
    empty = replace(contours, masks={name: mask & False for name, mask in contours.masks.items()})
    before = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")}
    for arguments, cause in (
        ((contours, None, "../out"), "cannot name a case"),
        ((contours, None, "C0"), "already has"),
        ((contours, "p"), "no column for the patient"),
        ((empty,), "no contours"),
        ((contoured(names=["Label_1"])[1],), "which organ Label_1 is"),
    ):
        with pytest.raises(BapmosError, match=cause):
            add_case(tmp_path, image, *arguments)
    assert {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")} == before
