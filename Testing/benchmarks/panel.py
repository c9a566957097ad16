"""Time the panels in real Slicer: python Testing/benchmarks/panel.py MODEL

MODEL is a site model of phantoms, such as the one that `bapmos demo` leaves. Run it on an idle
machine. docs/panel.md says what each figure means.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from bapmos.files.images import write_image
from bapmos.phantom.scan import make_phantom
from support.slicer_run import checks_in, run_checks

OPENING, WORKING = map(Path(__file__).with_name, ("inside_new_panel.py", "inside_panel.py"))


def write_phantom(home):
    """Returns the corners of the box around its prostate, on the fullest slice."""
    image, truth = make_phantom(1000, (600, 600, 100))
    write_image(image, home / "phantom.nrrd")
    prostate = truth.masks["Prostate"]
    k = int(prostate.sum(axis=(1, 2)).argmax())
    rows, columns = prostate[k].nonzero()
    return [(int(end(columns)), int(end(rows)), k) for end in (min, max)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--only", nargs="+", choices=checks_in(OPENING) + checks_in(WORKING))
    args = parser.parse_args()
    for file in (OPENING, WORKING):
        if not (checks := [c for c in checks_in(file) if not args.only or c in args.only]):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            home, settings = Path(scratch), {"model": args.model.resolve()}
            if file == WORKING:
                settings["corners"] = write_phantom(home)
            environment = {"BAPMOS_CACHE": home / "cache"}
            outcome = run_checks(file, home, settings, checks, environment, seconds=3600)
        for check in checks:
            for name, figure in outcome.verify(check).items():
                print(f"{name:<58}{figure}")


if __name__ == "__main__":
    main()
