"""A case and its segmentation node stay the same thing, whoever changes either."""

from dataclasses import replace

import numpy as np
import pytest
import slicer

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image
from bapmos.organs import DEFAULT_NAMES, declare
from bapmos.prompts.drawn import Point
from bapmos.worker.sparse import Patch, SparseMask
from BAPMOSLib import Organs
from BAPMOSLib.Case import Case
from BAPMOSLib.CaseState import Review, SliceWork
from BAPMOSLib.Volumes import addVolume, ijkToWorld, imageOf, setSpacing
from support.scene import edit_by_hand, put_under, voxels
from support.stored import block, segmentation_of, stored_otherwise

ORGANS = declare(DEFAULT_NAMES)
GRID = Grid((22, 20, 21), (0.2, 0.2, 5.0), (3.0, -7.0, 11.0))


def case_of(volume):
    case = Case(volume, imageOf(volume), ORGANS)
    case.change(lambda state: Organs.forModel(state, ORGANS, (), case.empty), amend=True)
    return case


def new_case(grid=GRID):
    pixels = np.random.default_rng(0).integers(0, 255, grid.shape, np.uint8)
    return case_of(addVolume(Image(pixels, grid), "Scan"))


def fill(case, number, mask):
    sparse = SparseMask.of(mask, case.empty.axis_ijk)
    case.change(lambda state: state.assign(state.organs[number].segmentId, mask=sparse))


def masks(case):
    return np.stack([voxels(case, organ) for organ in case.state.organs])


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_writes_and_edits_reads_back_and_undoes_exactly(scene, seed):
    rng = np.random.default_rng(seed)
    large = segmentation_of(Prostate=np.zeros((9, 90, 80), bool))
    case = new_case(stored_otherwise(large, seed).grid)
    expected = [np.zeros((4, *case.grid.shape), bool)]
    for _step in range(60):
        number, now = rng.integers(4), expected[-1].copy()
        where = tuple(slice(*np.sort(rng.choice(n + 1, 2, False))) for n in case.grid.shape)
        now[number][where] = not now[number][where].all()
        if rng.random() < 0.2:  # as saving does
            case.node.GetSegmentation().CollapseBinaryLabelmaps(False)
        if rng.random() < 0.4:
            edit_by_hand(case.node, case.volume, case.state.organs[number].segmentId, now[number])
            case.takeEdits()
        else:
            fill(case, number, now[number])
        expected.append(now)
        assert (masks(case) == now).all()
    for earlier in expected[-2::-1]:
        case.step(-1)
        assert (masks(case) == earlier).all()
    assert not case.history.canStep(-1)
    for _later in expected[1:]:
        case.step(1)
    assert (masks(case) == expected[-1]).all()


def test_an_edit_by_hand_makes_key_slices_and_reopens_the_review(scene):
    case = new_case()
    fill(case, 0, block(slice(3, 12)))
    prostate = case.state.organs[0].segmentId
    assert case.state.get(prostate).review is Review.SUGGESTED
    case.change(lambda state: state.update(prostate, lambda organ: organ.asAccepted()))
    edit_by_hand(case.node, case.volume, prostate, block(slice(3, 11)) | block(5, i=slice(2, 8)))
    case.takeEdits()
    assert case.state.get(prostate).keys == (5, 11)
    assert case.state.get(prostate).review is Review.EDITED
    case.step(-1)
    assert case.state.get(prostate).review is Review.ACCEPTED


def test_segments_added_renamed_or_removed_elsewhere_are_steps_of_the_history(scene):
    case = new_case()
    fill(case, 2, block(4))
    segmentation = case.node.GetSegmentation()
    prostate, _urethra, rectum, _bladder = segmentation.GetSegmentIDs()
    segmentation.GetSegment(prostate).SetName("target")
    segmentation.RemoveSegment(rectum)
    edit_by_hand(case.node, case.volume, segmentation.AddEmptySegment("", "Seeds"), block(7))
    case.takeEdits()
    assert [organ.name for organ in case.state.organs] == ["target", "Urethra", "Bladder", "Seeds"]
    assert case.state.organs[0].organ.name == "Prostate"
    assert case.state.organs[3].keys == (7,)
    case.step(-1)
    assert [segmentation.GetNthSegment(n).GetName() for n in range(4)] == list(DEFAULT_NAMES)
    assert (masks(case)[2] == block(4)).all()


def test_a_reopened_scene_has_its_prompts_keys_and_review(application, scene, tmp_path):
    case = new_case()
    fill(case, 0, block(slice(3, 12)))
    fill(case, 1, block(slice(2, 14), slice(8, 10), slice(8, 10)))
    prostate, urethra = (organ.segmentId for organ in case.state.organs[:2])
    work = SliceWork((Point("Prostate", (5, 6, 7), False),), Patch.of(block(7)[7]))
    case.change(lambda s: s.update(prostate, lambda o: o.withSlice(7, work.base, work)))
    case.change(lambda s: s.assign(urethra, name='Harnröhre <"a";b:%>', accepted=True, locked=True))
    assert scene.WriteToMRB(str(tmp_path / "fall ü.mrb"))
    scene.Clear()
    assert scene.ReadFromMRB(str(tmp_path / "fall ü.mrb"))

    volume = scene.GetFirstNodeByClass("vtkMRMLScalarVolumeNode")
    reopened = Case(volume, imageOf(volume), ORGANS)
    assert reopened.state == case.state
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 1


def test_an_edit_made_while_the_module_was_not_loaded_is_noticed(scene):
    case = new_case()
    fill(case, 0, block(slice(3, 12)))
    prostate = case.state.organs[0].segmentId
    case.change(lambda state: state.assign(prostate, accepted=True))
    edit_by_hand(case.node, case.volume, prostate, block(slice(3, 13)))
    organ = case_of(case.volume).state.get(prostate)
    assert (organ.keys, organ.accepted) == ((12,), False)


def test_contours_stay_on_their_voxels_when_the_volume_is_moved_or_hardened(scene):
    case = new_case()
    fill(case, 0, block(slice(3, 12)))
    before = case.state
    put_under(case.volume, [[2, 0, 0, 40], [0, 2, 0, -9], [0, 0, 1, 3], [0, 0, 0, 1]])
    for _moved_then_hardened in range(2):
        case.takeEdits()
        centre = case.node.GetSegmentCenterRAS(before.organs[0].segmentId)
        assert np.allclose(centre, (ijkToWorld(case.volume) @ [8.5, 8.5, 7, 1])[:3], atol=0.5)
        assert case.state == before
        assert case.volume_cc(before.organs[0]) == pytest.approx(900 * 0.4 * 0.4 * 5 / 1000)
        case.volume.HardenTransform()


def test_an_edit_in_the_same_moment_as_a_move_is_kept(scene):
    case = new_case()
    put_under(case.volume, np.diag([2, 2, 1, 1]))
    edit_by_hand(case.node, case.volume, case.state.organs[0].segmentId, block(4))
    case.takeEdits()
    assert (masks(case)[0] == block(4)).all()
    case.node.HardenTransform()
    case.takeEdits()
    assert (masks(case)[0] == block(4)).all()


def test_a_rotation_that_makes_another_axis_axial_keeps_the_contours(scene):
    case = new_case()
    fill(case, 0, block(slice(3, 12)))
    put_under(case.volume, [[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    case.takeEdits()
    case.volume.HardenTransform()
    case.takeEdits()
    assert case.empty.axis_ijk == 1
    assert (masks(case)[0] == block(slice(3, 12))).all()


def test_a_default_of_one_millimetre_is_unknown_until_someone_says_otherwise(scene):
    volume = slicer.util.addVolumeFromArray(np.zeros(GRID.shape, np.uint8))
    case = case_of(volume)
    assert case.grid.unit == "px"
    assert case.volume_cc(case.state.organs[0]) is None
    put_under(volume, np.diag([0.2, 0.2, 5, 1]))
    assert imageOf(volume).grid.spacing_mm == (0.2, 0.2, 5)
    volume.SetAndObserveTransformNodeID(None)
    setSpacing(volume, (1, 1, 1))
    assert imageOf(volume).grid.spacing_mm == (1, 1, 1)


@pytest.mark.parametrize(
    "grid",
    [
        GRID,
        replace(GRID, spacing_mm=(0.2, 0.2, None), stack=True),
        replace(GRID, spacing_mm=(None, None, 5.0)),
        replace(GRID, size_ijk=(22, 20, 1), spacing_mm=(1.0, 1.0, None)),
    ],
)
def test_a_volume_node_keeps_what_the_reader_knew(scene, grid):
    assert new_case(grid).grid == grid


def test_colour_in_a_scalar_node_becomes_grey(scene):
    grey = np.random.default_rng(0).integers(0, 255, GRID.shape, np.uint8)
    colour = slicer.util.addVolumeFromArray(
        np.stack([grey] * 3, axis=-1), nodeClassName="vtkMRMLVectorVolumeNode"
    )
    scalar = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    scalar.SetAndObserveImageData(colour.GetImageData())
    assert (imageOf(scalar).pixels == grey).all()


def test_an_empty_or_warped_volume_is_refused_with_the_remedy(scene):
    with pytest.raises(BapmosError, match="no pixels"):
        imageOf(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))
    volume, warp = new_case().volume, scene.AddNewNodeByClass("vtkMRMLTransformNode")
    warp.SetAndObserveTransformToParent(slicer.vtkOrientedGridTransform())
    volume.SetAndObserveTransformNodeID(warp.GetID())
    with pytest.raises(BapmosError, match="Harden"):
        imageOf(volume)


def test_another_model_brings_its_organs_and_keeps_the_work(scene):
    case = new_case()
    fill(case, 2, block(4))
    site = declare(["prostata", "Lesion"])
    state = Organs.forModel(case.state, site, ORGANS, case.empty)
    assert [(o.name, o.organ.name) for o in state.organs] == [
        ("Prostate", "prostata"),
        ("Rectum", "Rectum"),
        ("Lesion", "Lesion"),
    ]
