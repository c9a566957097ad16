"""What the README and the manual show is true.

Every command parses. Those that take seconds also run, on small files of the names that the pages
use. Training, searches and studies only parse here, and run in their own tests.
"""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import bapmos
from bapmos.cli import _parser, main
from bapmos.geometry.margins import Margin, add_margin
from support.dicom import write_series

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = {"add", "evaluate", "export", "info", "names", "segment", "volumes"}
SLOW_CALL = re.compile(r"bapmos\.(train|search)\(")
# Optional parts in brackets, or the upper-case name of an argument.
SYNOPSIS = re.compile(r" \[|\.\.\.| [A-Z]{3,}(\||$| )")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def lines_of(program):
    """Without the comments beside them, and with their continuations."""
    text = "".join(block for page in PAGES for block in blocks(page, "", "sh", "bash"))
    lines = re.sub(r"\s*\\\n\s*|\n +(?=\[|--)", " ", text).splitlines()
    return sorted({re.split(r"  +| #", line)[0] for line in lines if line.startswith(program)})


SYNOPSES = [line for line in lines_of("bapmos ") if SYNOPSIS.search(line)]
EXAMPLES = [line for line in lines_of("bapmos ") if line not in SYNOPSES]


@pytest.fixture(scope="module")
def files(site_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    image, truth = bapmos.make_phantom(1000, (100, 100, 6))
    truth = add_margin(truth, "target", "Prostate", Margin.uniform(1))  # as a site may name it
    write_series(image, folder / "series")
    shutil.copytree(folder / "series", folder / "dicom-folder")
    shutil.copytree(site_model, folder / "site-model")
    for name in ("results", "many-scans"):
        (folder / name).mkdir()
    bapmos.write_image(image, folder / "many-scans/first.nrrd")
    for name in ("case.seg.nrrd", "results/first.seg.nrrd"):
        bapmos.write_segmentation(truth, folder / name, bapmos.read_image(folder / "series"))
    bapmos.write_phantom_dataset(folder / "cases", 2, (48, 48, 6))
    # Deep enough for the pages' prompts. Equal slices are encoded once.
    deep = replace(image.grid, size_ijk=(100, 100, 68), spacing_mm=(0.96, 0.96, 0.8))
    bapmos.write_image(bapmos.Image(image.pixels[[3] * 68], deep), folder / "scan.nii.gz")
    return folder


@pytest.fixture
def at_hand(files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("line", EXAMPLES)
def test_a_command_parses(line):
    assert callable(_parser().parse_args(shlex.split(line)[1:]).run)


@pytest.mark.parametrize("line", SYNOPSES)
def test_a_synopsis_names_only_real_options(line, capsys):
    with pytest.raises(SystemExit):
        main([*re.match(r"bapmos((?: [a-z]+)+)", line)[1].split(), "--help"])
    option = re.compile(r"--[a-z-]+")
    assert set(option.findall(line)) <= set(option.findall(capsys.readouterr().out))


@pytest.mark.parametrize("line", [line for line in EXAMPLES if line.split()[1] in QUICK])
def test_a_quick_command_runs(line, at_hand, capsys):
    arguments = shlex.split(line)[1:]
    assert main(arguments) == 0, capsys.readouterr().err
    assert all(Path(arguments[n + 1]).exists() for n, a in enumerate(arguments) if a == "--out")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_python_runs_in_order(page, at_hand):
    names = {"bapmos": bapmos}
    for block in blocks(page, "python"):
        code = compile(block, page.name, "exec")
        assert set(re.findall(r"\bbapmos\.(\w+)\(", block)) <= set(dir(bapmos))
        if not SLOW_CALL.search(block):
            exec(code, names)


def test_the_scripts_that_the_pages_run_exist():
    scripts = [
        word for line in lines_of("python ") for word in line.split() if word.endswith(".py")
    ]
    assert "run.py" in scripts
    assert [script for script in scripts if not (ROOT / script).is_file()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
