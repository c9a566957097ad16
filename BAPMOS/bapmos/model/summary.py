"""A site model in a few lines of text."""

from bapmos.model.card import AgentSpec, MeanScores, ModelCard, Rule
from bapmos.prompts.arms import Arm
from bapmos.text_table import table

PROMPTS = {"exact": "exact boxes", "imprecise": "imprecise boxes", "none": "no prompt"}


def summarize(card: ModelCard) -> str:
    """The model's scores, with their prompts, and what its policy learned."""
    if card.scores:
        lines = [f"Scores on {card.scored_on}:", score_table(card.scores)]
    else:
        lines = ["No patient could be held out, so there are no scores, and error is only ranked."]
    agent = ["", agent_text(card.agent)] if card.agent else []
    return "\n".join([*lines, "", table(preference_rows(card)), *agent])


def agent_text(agent: AgentSpec) -> str:
    """What held-out patients decided about the agent."""

    def by(rule: Rule) -> str:
        return "its DQN" if rule.selector == "DQN" else rule.selector

    simpler = any(rule.selector != "DQN" for rule in (agent.assisted, agent.alone))
    why = ": a simpler selector replaces the DQN where it did better in validation" * simpler
    unasked = (
        "Its own clicks measurably helped, so it makes them on every new contour."
        if agent.automatic
        else "Its own clicks did not measurably help, so it makes them only when asked."
    )
    return (
        f"The agent proposes a user's next click by {by(agent.assisted)}, and chooses its own by"
        f" {by(agent.alone)}{why}. {unasked}"
    )


def preference_rows(card: ModelCard) -> list[list[str]]:
    """A header, and each organ's preferred arm and rewards."""
    rows = [["Organ", "Prefers", *(f"{arm.label} reward" for arm in Arm)]]
    for name, liked in card.preferences.items():
        rows.append([name, liked.arm.label, *(number(score, 3) for score in liked.scores)])
    return rows


def score_table(scores: MeanScores) -> str:
    """Scores by kind of prompt and by organ."""
    rows = [["Prompts", "Organ", "Dice", "MSD", "HD95", "Missed"]]
    for kind, organs in scores.items():
        for name, score in organs.items():
            distances = [number(score[key], 2, f" {score['unit']}") for key in ("msd", "hd95")]
            missed = f"{score['misses']} of {score['count']}"
            rows.append([PROMPTS[kind], name, number(score["dice"], 3), *distances, missed])
    return table(rows)


def number(value: float | None, digits: int, unit: str = "") -> str:
    """A figure that may be missing."""
    return "-" if value is None else f"{value:.{digits}f}{unit}"
