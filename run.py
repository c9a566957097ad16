"""Set up an environment in .venv if need be, then run the demo or the tests in it.

python run.py demo [options of 'bapmos demo']
python run.py test [options of pytest]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# Two workers that take whole files in order, so that each has loaded torch before it renders.
PARALLEL = ["--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"]
# Each job's requirement, and the module that it runs.
JOBS = {"demo": (".", ["bapmos", "demo"]), "test": (".[test]", ["pytest", *PARALLEL])}


def install(job: str) -> None:
    """Install the job's packages, unless pyproject.toml is as it was the last time."""
    stamp, project = ENVIRONMENT / f"installed-for-{job}", (ROOT / "pyproject.toml").read_bytes()
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if not stamp.exists() or stamp.read_bytes() != project:
        if subprocess.call([PYTHON, "-m", "pip", "install", "-e", JOBS[job][0]], cwd=ROOT):
            sys.exit("The packages could not be installed. See pip's message above.")
        stamp.write_bytes(project)


def main() -> int:
    """Run the job that the command line names."""
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    job, *options = sys.argv[1:]
    install(job)
    return subprocess.call(
        [PYTHON, "-m", *JOBS[job][1], *options], cwd=ROOT if job == "test" else None
    )


if __name__ == "__main__":
    sys.exit(main())
