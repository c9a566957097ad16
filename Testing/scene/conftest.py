"""A real scene without Qt, from Kitware's `slicer-core`."""

from types import SimpleNamespace

import pytest
import slicer

from bapmos.model.library import list_models
from bapmos.phantom.scan import make_phantom
from BAPMOSLib.Workspace import Workspace
from support.scene import Clinic
from support.worker import Workers


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    scene, logic = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
    folder = str(tmp_path_factory.mktemp("slicer"))
    logic.SetMRMLScene(scene)
    for setter in (logic.SetHomeDirectory, logic.SetShareDirectory, logic.SetTemporaryPath):
        setter(folder)
    scene.SetDataIOManager(slicer.vtkDataIOManager())
    scene.SetCacheManager(slicer.vtkCacheManager())
    scene.GetCacheManager().SetRemoteCacheDirectory(folder)
    scene.GetDataIOManager().SetCacheManager(scene.GetCacheManager())
    slicer.mrmlScene, slicer.modules = scene, SimpleNamespace()
    for name, module in (
        ("Colors", slicer.vtkSlicerColorLogic()),
        ("Volumes", slicer.vtkSlicerVolumesLogic()),
        ("Segmentations", slicer.vtkSlicerSegmentationsModuleLogic()),
    ):
        module.SetMRMLApplicationLogic(logic)
        module.SetMRMLScene(scene)
        logic.SetModuleLogic(name, module)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda module=module: module))
    return logic


@pytest.fixture
def scene(application):
    yield slicer.mrmlScene
    slicer.mrmlScene.Clear()


@pytest.fixture(scope="session")
def phantom():
    """A patient that the site model has not seen, and the true contours."""
    return make_phantom(1000, (112, 112, 12))


@pytest.fixture(scope="session")
def shared_workspace(application, tmp_path_factory):
    """One worker serves every test, as it serves every case."""
    workers = Workers()
    workspace = Workspace(workers.launch, tmp_path_factory.mktemp("unsaved"))
    yield workspace, workers
    workspace.close()


@pytest.fixture
def clinic(scene, shared_workspace, site_model, phantom):
    """A clinician with the phantom on screen."""
    model = next(each for each in list_models(site_model.parent) if each[0] == site_model)
    clinic = Clinic(*shared_workspace, model)
    clinic.open(*phantom)
    return clinic
