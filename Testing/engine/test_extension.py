"""What an installed copy of the Slicer extension is made of."""

import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import cmake
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
MODULES = ("BAPMOS", "BAPMOSTraining")


def run_cmake(script):
    subprocess.run([Path(cmake.CMAKE_BIN_DIR, "cmake"), "-P", script], check=True)


def listed_by_cmake(folder, scratch):
    script, listing = scratch / "list.cmake", scratch / "files.txt"
    script.write_text(
        f'include("{ROOT.as_posix()}/CMake/BAPMOSModule.cmake")\n'
        f'bapmos_list_module_files("{folder.as_posix()}")\n'
        f'file(WRITE "{listing.as_posix()}" '
        '"${MODULE_PYTHON_SCRIPTS}|${MODULE_PYTHON_RESOURCES}")',
        encoding="utf-8",
    )
    run_cmake(script)
    return [set(part.split(";")) for part in listing.read_text(encoding="utf-8").split("|")]


@pytest.mark.parametrize("module", MODULES)
def test_cmake_lists_every_file_of_a_module_and_no_litter(module, tmp_path):
    folder = ROOT / module
    scripts, resources = listed_by_cmake(folder, tmp_path)
    tree = {
        file.relative_to(folder).as_posix()
        for file in folder.rglob("[!.]*")
        if file.is_file() and file.suffix != ".pyc" and file.parent.suffix != ".egg-info"
    }
    assert scripts | resources == tree - {"CMakeLists.txt"}
    assert scripts == {name for name in tree if name.endswith(".py")}
    # Slicer takes any loose script for a module.
    assert {name for name in scripts if "/" not in name} == {f"{module}.py"}


def test_the_modules_can_share_one_install_folder(tmp_path):
    first, second = (set.union(*listed_by_cmake(ROOT / name, tmp_path)) for name in MODULES)
    assert not first & second


def test_the_panels_install_what_the_engine_declares():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    listed = (ROOT / "BAPMOS/BAPMOSLib/requirements.txt").read_text(encoding="utf-8").splitlines()
    assert {line for line in listed if not line.startswith("#")} == set(project["dependencies"])
    assert all(">=" in requirement for requirement in project["dependencies"])


def test_the_catalogue_entry_agrees_with_the_build():
    entry = json.loads((ROOT / "Resources/BAPMOS.json").read_text(encoding="utf-8"))
    depends = " ".join(entry["build_dependencies"])
    build = (ROOT / "CMakeLists.txt").read_text("utf-8")
    assert f'set(EXTENSION_DEPENDS "{depends}")' in build
    assert f'set(EXTENSION_CATEGORY "{entry["category"]}")' in build
    with Image.open(ROOT / "Resources/BAPMOS.png") as icon:
        assert icon.size == (128, 128)


def test_every_address_follows_from_the_catalogue_entry(tmp_path):
    for folder in ("CMake", "Resources"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    build, entry = Path(shutil.copy(ROOT / "CMakeLists.txt", tmp_path)), "Resources/BAPMOS.json"
    committed = build.read_text("utf-8")
    run_cmake(tmp_path / "CMake/WriteAddresses.cmake")
    assert build.read_text("utf-8") == committed, "Run cmake -P CMake/WriteAddresses.cmake"

    old, new = json.loads((ROOT / entry).read_bytes()), "https://example.net/site/SlicerBAPMOS"
    (tmp_path / entry).write_text(json.dumps({**old, "scm_url": f"{new}.git"}), "utf-8")
    run_cmake(tmp_path / "CMake/WriteAddresses.cmake")
    assert old["scm_url"].removesuffix(".git") not in build.read_text("utf-8")
    assert f'"{new}/raw/{old["scm_revision"]}/Resources/BAPMOS.png"' in build.read_text("utf-8")


def test_the_wheel_takes_every_file_of_the_engine_that_is_not_code():
    tools = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]
    engine, patterns = ROOT / "BAPMOS/bapmos", tools["setuptools"]["package-data"]["bapmos"]
    data = {f for f in engine.rglob("[!.]*") if f.is_file() and f.suffix not in (".py", ".pyc")}
    assert data == {file for pattern in patterns for file in engine.glob(pattern)}
