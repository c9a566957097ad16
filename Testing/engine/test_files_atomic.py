import pytest

from bapmos.errors import BapmosError
from bapmos.files.atomic import check_writable, whole_file, whole_folder


def fail_halfway(context, name=""):
    with context as temporary:
        (temporary / name).write_text("half")
        raise KeyboardInterrupt


def test_a_failed_write_leaves_nothing_not_even_its_folders(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fail_halfway(whole_file(tmp_path / "new" / "deep" / "a.txt"))
    with pytest.raises(KeyboardInterrupt):
        fail_halfway(whole_folder(tmp_path / "new" / "model"), "a.txt")
    assert not list(tmp_path.iterdir())


def test_a_folder_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path):
    model = tmp_path / "model"
    with whole_folder(model) as temporary:
        (temporary / "old").write_text("old")
    with pytest.raises(BapmosError, match="already exists"):
        fail_halfway(whole_folder(model), "new")
    with pytest.raises(KeyboardInterrupt):
        fail_halfway(whole_folder(model, overwrite=True), "new")
    assert [path.name for path in model.iterdir()] == ["old"]
    with whole_folder(model, overwrite=True) as temporary:
        (temporary / "new").write_text("new")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model", "new"]


def test_a_file_that_appears_during_the_work_is_not_overwritten(tmp_path):
    def race():
        with whole_file(tmp_path / "a.txt") as temporary:
            temporary.write_text("ours")
            (tmp_path / "a.txt").write_text("theirs")

    with pytest.raises(BapmosError, match="already exists"):
        race()
    assert (tmp_path / "a.txt").read_text() == "theirs"


def test_outputs_that_cannot_be_made_are_refused(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    with pytest.raises(BapmosError, match="is a file"):
        check_writable(tmp_path / "file" / "below")
    with pytest.raises(BapmosError, match="is a folder"):
        fail_halfway(whole_file(tmp_path, overwrite=True))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BapmosError, match="working folder"):
        fail_halfway(whole_folder(".", overwrite=True))
