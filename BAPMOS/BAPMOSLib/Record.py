"""A case's state as text in its segmentation node, so that a saved scene carries it."""

import base64
import zlib
from dataclasses import dataclass, replace

from bapmos.worker.messages import CODEC
from bapmos.worker.sparse import SparseMask
from bapmos.worker.wire import Codec
from BAPMOSLib.CaseState import CaseState, Growth, OrganState, SliceWork
from BAPMOSLib.Volumes import Node

_ATTRIBUTE = "BAPMOS.Case.1"
STATE_TYPES = (*CODEC.types.values(), CaseState, Growth, OrganState, SliceWork)


@dataclass(frozen=True)
class Record:
    """The segments hold the masks. `checksums` show which slices were edited behind our back."""

    state: CaseState
    checksums: tuple[tuple[int, ...], ...]


_CODEC = Codec([*STATE_TYPES, Record])


def writeRecord(node: Node, state: CaseState) -> None:
    bare = (replace(o, mask=SparseMask(o.mask.shape, o.mask.axis_ijk, ())) for o in state.organs)
    record = Record(CaseState(tuple(bare)), tuple(o.mask.checksums for o in state.organs))
    text = base64.b64encode(zlib.compress(_CODEC.dumps(record), 1)).decode()
    if text != node.GetAttribute(_ATTRIBUTE):
        # Nothing shows the record, and an event would have every view and tree update itself.
        wasDisabled = node.GetDisableModifiedEvent()
        node.SetDisableModifiedEvent(True)
        node.SetAttribute(_ATTRIBUTE, text)
        node.SetDisableModifiedEvent(wasDisabled)
        node.StorableModified()  # so that Slicer asks before closing


def readRecord(node: Node) -> Record:
    """With no record that can be read, every segment counts as drawn by hand."""
    try:
        return _CODEC.loads(zlib.decompress(base64.b64decode(node.GetAttribute(_ATTRIBUTE) or "")))
    except (ValueError, zlib.error):
        return Record(CaseState(), ())
