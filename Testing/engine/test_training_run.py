import pytest

from bapmos.errors import BapmosError
from bapmos.training.checkpoints import checkpoint_folder
from BAPMOSTrainingLib.TrainingRun import TrainingRun


@pytest.mark.parametrize(
    "name", ["../up", "a\\b", "C:", "..", ".hidden", "v1.", "NUL", "a.checkpoint", "a\nb", ""]
)
def test_a_name_that_is_not_one_folder_on_every_system_is_refused(name, tmp_path):
    with pytest.raises(BapmosError, match="name"):
        TrainingRun(str(tmp_path), name).arguments(tmp_path / "library")


def test_an_existing_model_is_never_trained_over(tmp_path):
    (tmp_path / "Site").mkdir()
    with pytest.raises(BapmosError, match="already has 'Site'"):
        TrainingRun(str(tmp_path), "Site").arguments(tmp_path)


def test_no_folder_does_not_mean_the_working_folder(tmp_path):
    with pytest.raises(BapmosError, match="folder of cases"):
        TrainingRun("", "Site").arguments(tmp_path)


def test_only_an_unfinished_run_is_resumed_or_replaced(tmp_path):
    run = TrainingRun(str(tmp_path), "Site")
    assert "--force" not in run.arguments(tmp_path)
    checkpoint_folder(tmp_path / "Site").mkdir()
    assert run.arguments(tmp_path, resume=True)[-1] == "--resume"
    assert run.arguments(tmp_path)[-1] == "--force"
