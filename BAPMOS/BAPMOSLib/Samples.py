"""The tutorial's phantom in Slicer's Sample Data. It is computed, so nothing is downloaded."""

from pathlib import Path

_NAME = "BAPMOSPhantom"
_THUMBNAIL = Path(__file__).parents[1] / "Resources" / "Icons" / "BAPMOS.png"


def register() -> None:
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="BAPMOS",
        sampleName=_NAME,
        uris=[],
        fileNames=[],
        thumbnailFileName=str(_THUMBNAIL),
        customDownloader=lambda _source: _load(),
    )


def _load() -> None:
    """The scan, and its true contours as a hidden segmentation."""
    # Not at the top, which would slow Slicer's start.
    import slicer

    from bapmos.phantom.scan import DEMO_SEED, make_phantom
    from bapmos.worker.messages import Contours
    from BAPMOSLib.Volumes import addVolume
    from BAPMOSLib.Workspace import addReference

    image, truth = make_phantom(DEMO_SEED)
    volume = addVolume(image, _NAME)
    addReference(volume, Contours.of(truth))
    slicer.util.setSliceViewerLayers(background=volume, fit=True)
