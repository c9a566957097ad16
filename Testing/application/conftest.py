import pytest

from support.slicer_run import find_slicer, run_checks


@pytest.fixture(scope="session")
def run_slicer(tmp_path_factory):
    """`support.slicer_run.run_checks`, in a new scratch home unless `home` names one."""
    if not find_slicer():
        pytest.skip("No Slicer found: put Slicer on PATH or set SLICER_EXECUTABLE.")

    def run(file, home=None, **options):
        return run_checks(file, home or tmp_path_factory.mktemp("home"), **options)

    return run
