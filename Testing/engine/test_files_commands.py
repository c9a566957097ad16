import argparse
import csv
import importlib
import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bapmos.errors import BapmosError
from bapmos.files.export import write_segmentation
from bapmos.files.images import read_image, write_image
from bapmos.files.labels import read_segmentation
from bapmos.files.volumes import measure
from bapmos.geometry.image import Segmentation
from bapmos.organs import DEFAULT_NAMES, declare
from support.contoured import GRID, assert_same_masks, contoured, stored_as
from support.dicom import write_series


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside a DICOM series `us` and its contours `drawn.seg.nrrd`."""
    monkeypatch.chdir(tmp_path)
    image, contours = contoured(names=("target", "Urethra", "Rectum", "=1+1"))
    write_series(image, "us")
    write_segmentation(contours, "drawn.seg.nrrd", image)

    def run(line):
        name, *arguments = shlex.split(line)
        command, parser = importlib.import_module(f"bapmos.cli.{name}"), argparse.ArgumentParser()
        command.add_arguments(parser)
        command.run(parser.parse_args(arguments))
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in line else out

    return run


def test_info_gives_size_spacing_and_segments(run):
    expected = {"size": [40, 36, 8], "spacing_mm": [0.4, 0.5, 2.5], "segments": []}
    assert run("info us --json").items() >= expected.items()
    assert run("info drawn.seg.nrrd --json")["segments"] == ["target", "Urethra", "Rectum", "=1+1"]
    write_image(contoured(grid=replace(GRID, spacing_mm=(0.4, 0.5, None)))[0], "a.nii.gz")
    assert run("info a.nii.gz --json")["spacing_mm"] == [0.4, 0.5, None]
    assert "0.4 x 0.5 x ? mm" in run("info a.nii.gz")


def test_export_renames_adds_margins_and_writes_each_output(run):
    run(
        "export drawn.seg.nrrd --image us --organ Prostate=target --organ rectum "
        "--margin CTV=Prostate+2,posterior=0 --margin PTV=CTV+2,avoid=Rectum --out rs.dcm "
        "--out all.seg.nrrd --out table.csv"
    )
    structures = read_segmentation("rs.dcm", read_image("us"))
    assert_same_masks(read_segmentation("all.seg.nrrd"), structures)
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines()))
    assert [row["organ"] for row in rows] == ["Prostate", "Rectum", "CTV", "PTV"]
    for row in rows:
        expected = structures.masks[row["organ"]].sum() * 0.4 * 0.5 * 2.5 / 1000
        assert float(row["volume_cm3"]) == pytest.approx(expected, abs=1e-3)
    assert float(rows[2]["height"]) == float(rows[0]["height"]) + 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("export drawn.seg.nrrd --out a.csv --out a.nii.gz", "overlap"),
        ("export drawn.seg.nrrd --out a.csv --out a.dcm", "original DICOM"),
        ("export drawn.seg.nrrd --out drawn.seg.nrrd", "already exists"),
        ("export drawn.seg.nrrd --image us --out us/US001.dcm --force", "is a DICOM image"),
        ("export drawn.seg.nrrd --out a.csv --organ Liver", "Unknown organ"),
        ("export drawn.seg.nrrd --out a.csv --organ A=target --organ a=Rectum", "twice"),
        ("export us/US001.dcm --out a.csv", "holds no contours"),
        ("volumes drawn.seg.nrrd missing.nrrd --out a.csv", "does not exist"),
        ("add set drawn.seg.nrrd us", "holds contours"),
        ("names . Liver=Prostate", "NAME=ORGAN"),
    ],
)
def test_a_refused_command_leaves_no_output(run, line, cause):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(BapmosError, match=cause):
        run(line)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_site_maps_its_names_and_adds_a_case(run):
    assert "No organ is proposed for =1+1" in run("info .")
    assert "saved" in run("names . =1+1=Bladder --accept")
    assert "Problems  none" in run("info .")
    assert run("info . --json")["segments"] == list(DEFAULT_NAMES)
    run("add set us drawn.seg.nrrd --organ Prostate=target --patient p --name one")
    (case,) = run("info set --json")["cases"]
    assert (case["name"], case["patient"], case["segments"]) == ("one", "p", ["Prostate"])


def test_users_text_in_the_table_of_volumes_stays_text(run):
    Path("drawn.seg.nrrd").rename("@case.seg.nrrd")
    rows = list(csv.reader(run("volumes .").splitlines()))
    assert rows[-1][:2] == ["'@case", "'=1+1"]


def test_dimensions_follow_the_patient_and_gaps_are_interpolated():
    box = np.zeros(GRID.shape, bool)
    box[1:8:3, 5:15, 10:30] = True
    contours = Segmentation(declare(["Box"]), {"Box": box}, GRID)
    for seed in range(4):
        (row,) = measure(stored_as(contoured()[0], contours, seed)[1])
        assert (row.width, row.height, row.length, row.unit) == (8, 5, 17.5, "mm")
        assert (row.volume_cm3, row.slices, row.gaps) == (8 * 5 * 17.5 / 1000, 3, 4)

    (row,) = measure(replace(contours, grid=replace(GRID, spacing_mm=(0.4, 0.5, None))))
    assert (row.volume_cm3, row.width, row.unit) == (None, 20, "px")
    rows = measure(replace(contours, grid=replace(GRID, spacing_mm=(0.4, 0.5, None), stack=True)))
    assert [(r.frame, r.area_mm2, r.volume_cm3, r.length) for r in rows] == [
        (frame, 40, None, None) for frame in (1, 4, 7)
    ]
