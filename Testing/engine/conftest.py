import pytest

import bapmos


@pytest.fixture(scope="session")
def backbone():
    from bapmos.model.backbone import open_backbone

    return open_backbone()


@pytest.fixture(scope="session")
def segmenter(site_model):
    return bapmos.Segmenter(site_model)


@pytest.fixture(scope="session")
def stock_segmenter():
    return bapmos.Segmenter(input_size=224)


@pytest.fixture(scope="session")
def unseen():
    """A phantom that no model has learned from, and its true contours."""
    return bapmos.make_phantom(1001, (128, 128, 16))
