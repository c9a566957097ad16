"""Tiny wheels for trying the installer on, and a scratch place to install them."""

import sysconfig
import zipfile
from pathlib import Path


def build_wheel(folder, name, version="1.0", requires=(), files=1):
    """A wheel of the package `name`, with that many `files`."""
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
        for number in range(files):
            wheel.writestr(f"{name}/part{number}.py", "")
    return path


def site_packages(prefix):
    """Where pip installs when PIP_PREFIX is `prefix`."""
    bases = dict.fromkeys(("base", "platbase"), str(prefix))
    return Path(sysconfig.get_path("purelib", sysconfig.get_preferred_scheme("prefix"), bases))


def installed(prefix):
    """NAME-VERSION of each package in `prefix`."""
    return {info.stem for info in site_packages(prefix).glob("*.dist-info")}
