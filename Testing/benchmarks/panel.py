"""Time the BAPMOS panel in real Slicer: python Testing/benchmarks/panel.py MODEL

MODEL is a site model of phantoms, such as the one that `bapmos demo` leaves. Run it on an idle
machine. docs/panel.md says what each figure means.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from bapmos.files.export import write_segmentation
from bapmos.files.images import write_image
from bapmos.phantom.scan import make_phantom
from support.slicer_run import checks_in, run_checks

CHECKS = Path(__file__).with_name("inside_panel.py")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--only", nargs="+", choices=checks_in(CHECKS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        image, truth = make_phantom(1000, (600, 600, 100))
        write_image(image, home / "phantom.nrrd")
        write_segmentation(truth, home / "truth.seg.nrrd", image)
        outcome = run_checks(
            CHECKS,
            home,
            {"model": args.model.resolve()},
            args.only,
            {"BAPMOS_CACHE": home / "cache"},
            seconds=3600,
        )
    for check in args.only or checks_in(CHECKS):
        for name, figure in outcome.verify(check).items():
            print(f"{name:<58}{figure}")


if __name__ == "__main__":
    main()
