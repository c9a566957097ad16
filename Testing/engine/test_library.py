import shutil
import subprocess
import sys
import zipfile

import platformdirs
import pytest

from bapmos.errors import BapmosError
from bapmos.model import library


@pytest.fixture
def model(site_model, tmp_path):
    """In a library of its own, with a report, and a note that someone left in its folder."""
    model = shutil.copytree(site_model, tmp_path / "library" / "Site")
    library.report_file(model).write_text("pictures")
    (model / "patients.json").write_text("Müller")
    return model


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_model_travels_whole_with_nothing_else(model, site_model, tmp_path):
    library.export_model(model, tmp_path / "site.zip")
    assert set(zipfile.ZipFile(tmp_path / "site.zip").namelist()) == set(files(site_model))
    for name, source in (("Zipped", tmp_path / "site.zip"), ("Copied", model)):
        assert files(library.import_model(source, tmp_path / "other", name)) == files(site_model)
    with pytest.raises(BapmosError, match="already has"):
        library.import_model(model, tmp_path / "other", "copied")
    with pytest.raises(BapmosError, match="already exists"):
        library.export_model(model, tmp_path / "site.zip")


def test_an_archives_folders_are_ignored(model, site_model, tmp_path):
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as packed:
        for name, content in files(site_model).items():
            packed.writestr(f"../Site/{name}", content)
    copy = library.import_model(tmp_path / "site.zip", tmp_path / "other", "Copy")
    assert files(copy) == files(site_model)
    assert [path.name for path in (tmp_path / "other").iterdir()] == ["Copy"]


@pytest.mark.parametrize("part", ["model.json", "decoder.safetensors", "locator.safetensors"])
@pytest.mark.parametrize("fault", ["missing", "cut short"])
def test_an_incomplete_model_is_refused_under_its_own_name(model, part, fault, tmp_path):
    if fault == "missing":
        (model / part).unlink()
    else:
        (model / part).write_bytes((model / part).read_bytes()[:-9])
    with pytest.raises(BapmosError) as refusal:
        library.import_model(model, tmp_path / "library", "Copy")
    assert str(model) in str(refusal.value)
    assert sorted(path.name for path in model.parent.iterdir()) == ["Site", "Site.report.html"]


def test_a_file_that_is_no_archive_is_refused(model):
    with pytest.raises(BapmosError, match="not a ZIP"):
        library.import_model(model / "decoder.safetensors", model.parent, "Copy")


def test_an_imported_model_does_not_inherit_a_leftover_report(model, site_model):
    shutil.rmtree(model)
    with pytest.raises(BapmosError, match="another model's"):
        library.import_model(site_model, model.parent, "Site")


def test_deleting_takes_the_report_too_and_only_ever_a_model(model, tmp_path):
    with pytest.raises(BapmosError, match="not a site model"):
        library.delete_model(model.parent)
    (tmp_path / "link").symlink_to(model)
    library.delete_model(tmp_path / "link")
    assert library.report_file(model).exists()
    assert library.list_models(model.parent)
    library.delete_model(model)
    assert not list(model.parent.iterdir())


def test_a_chosen_library_lasts_unless_the_variable_overrides_it(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_data_path", lambda *_, **__: tmp_path / "data")
    overriding = library.default_library()
    library.choose_library(tmp_path / "Geteilt für alle")
    assert library.default_library() == overriding
    monkeypatch.delenv(library.LIBRARY_VARIABLE)
    assert library.default_library() == tmp_path / "Geteilt für alle"


def test_the_library_needs_no_torch():
    code = "import sys, bapmos.model.library; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
