"""`slicer.i18n.tr`, for logic that also runs on `slicer-core`, which has no translations."""

try:
    from slicer.i18n import tr
except ImportError:
    tr = str

__all__ = ["tr"]
