"""What the panel says about the work."""

from bapmos.prompts.arms import Arm, Preference
from BAPMOSLib.CaseState import Review
from BAPMOSLib.Translation import tr as _
from BAPMOSLib.Work import Work


def status(work: Work) -> str:
    """The device, and how far the encoding is."""
    if not work.opened:
        return _("The model did not load.") if work.failed else _("Loading the model…")
    if progress := work.encoding:
        return _("{device}; encoded {done} of {total} slices").format(
            device=work.opened.device, done=progress.done, total=progress.total
        )
    return work.opened.device


def nextStep(work: Work | None) -> str:
    """Walks a new user through a case."""
    if not work:
        return _("Choose a volume, open a case, or try the demo.")
    organs = work.case.state.organs
    drawn = [organ for organ in organs if organ.mask.count]
    if work.prompting.busy and work.encoding:
        return _("Your prompt is first in line.")
    if proposal := work.advisor.proposal:
        if proposal.positive:
            return _("Is the marked point inside the organ? J: yes. L: no. M: skip.")
        return _("Is the marked point outside the organ? J: yes. L: no. M: skip.")
    if work.filling.progress:
        return ""
    if not drawn:
        if any(map(work.filling.canLocate, organs)):
            return _("Next: Suggest on this slice, Segment volume, or drag a box.")
        return _("Next: select an organ, and drag a box around it.")
    if all(organ.accepted for organ in drawn):
        return _("Next: Export.")
    if work.case.grid.is_volume and any(o.automatic and not o.filled for o in drawn):
        return _("Click adds, Ctrl+click removes. Next: Segment volume.")
    if work.busy:
        return _("The neighbouring slices are following…")
    return _("Click adds, Ctrl+click removes. Check the doubts, then Accept.")


def review(state: Review) -> str:
    return {
        Review.EMPTY: "",
        Review.SUGGESTED: _("Suggested"),
        Review.EDITED: _("Edited"),
        Review.ACCEPTED: _("Accepted"),
    }[state]


def arm(which: Arm) -> str:
    return {Arm.BOX: _("Box"), Arm.POINT: _("Point"), Arm.BOTH: _("Both")}[which]


def armScores(preference: Preference) -> list[str]:
    return ["\N{EN DASH}" if score is None else f"{score:.2f}" for score in preference.scores]


def scores(work: Work) -> str:
    """A line for each organ that has been measured against the reference."""
    if not work.case.reference:
        return _("Dotted contours show the model's estimate of its error, not a measurement.")
    lines = [_("Blue: missed, or inside the reference. Orange: added, or outside it.")]
    for organ, inspection in work.inspector.inspections():
        if not (score := inspection.measurement):
            continue
        line = _("{name}: Dice {dice:.3f}").format(name=organ.name, dice=score.dice)
        if score.msd is not None:
            line += _(", MSD {msd:.2f} {unit}, HD95 {hd95:.2f} {unit}").format(
                msd=score.msd, hd95=score.hd95, unit=inspection.errors.unit
            )
        lines.append(line)
    return "\n".join(lines)
