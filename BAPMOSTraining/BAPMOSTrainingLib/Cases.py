"""The chosen folder of cases: checking it, and reading from it, in a child process."""

import base64
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from BAPMOSLib.EngineCommand import Outcome
from BAPMOSTrainingLib.Job import Job, succeeded

if TYPE_CHECKING:
    from bapmos.worker.messages import LoadedCase
    from BAPMOSTrainingLib.Listing import ListedCase, Listing

Guard = Callable[[Callable[..., None]], Callable[..., None]]


class Cases:
    """It has a `job` of its own, so that cases can be looked at during a training.

    `guarded` wraps what runs later, so that its failure reaches the user.
    """

    def __init__(self, job: Job, guarded: Guard) -> None:
        self.job, self._guarded = job, guarded
        self.listing: Listing | None = None

    def check(
        self, folder: Path, then: Callable[["Listing"], None] = lambda _listing: None
    ) -> None:
        """Read every case of `folder`, and write nothing."""
        from BAPMOSTrainingLib.Listing import Listing

        def finish(outcome: Outcome) -> None:
            if succeeded(outcome):
                self.listing = Listing.fromJson(folder, outcome.result)
                then(self.listing)

        self._checkIdle()
        self.listing = None
        self.job.start(_("Looking for cases"), ["info", str(folder)], self._guarded(finish))

    def withListing(self, folder: Path, then: Callable[["Listing"], None]) -> None:
        if self.listing and self.listing.folder == folder:
            then(self.listing)
        else:
            self.check(folder, then)

    def saveNames(self, organs: Mapping[str, str | None]) -> None:
        """Save the organ of each of the site's names, and see what the cases then hold."""
        from bapmos.datasets.names import save_names

        assert self.listing
        save_names(self.listing.folder, organs)
        self.check(self.listing.folder)

    def notePseudonyms(self) -> None:
        """The first report makes the key, which needs no case to be read again."""
        if self.listing:
            self.listing = self.listing.withPseudonyms()

    def read(self, case: "ListedCase", then: Callable[["LoadedCase"], None]) -> None:
        from bapmos.worker.messages import CODEC

        def finish(outcome: Outcome) -> None:
            if succeeded(outcome):
                then(CODEC.loads(bytearray(base64.b64decode(outcome.result["case"]))))

        assert self.listing
        self._checkIdle()
        arguments = [str(self.listing.folder), case.image, *case.labels]
        for entry in self.listing.names:
            arguments += [f"--name={entry.name}", f"--organ={entry.organ}"] if entry.organ else []
        self.job.start(
            _("Reading the case"),
            arguments,
            self._guarded(finish),
            module="BAPMOSTrainingLib.CaseChild",
            variables={"PYTHONPATH": str(Path(__file__).parents[1])},
        )

    def _checkIdle(self) -> None:
        if self.job.busy:
            raise BapmosError(_("The cases are still being read. Wait, or cancel that."))
