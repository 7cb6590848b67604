"""A text with its sentences shaded, for a terminal and as a page. The figure stands beside each shade."""

import textwrap
from collections.abc import Iterator

from stance.console import printable
from stance.prediction.explaining import Explanation
from stance.reports.markup import INK, bars, page, section, tag
from stance.reports.terminal import MOST_BARS, commonest_labels

FOR, AGAINST = (0, 114, 178), (213, 94, 0)  # blue and orange
FULL_SHADE = 0.05  # the least effect that gets the darkest shade, so that tiny ones never look strong
HOW_TO_READ = (
    "Each figure is how many points the label's probability falls without that sentence. "
    "A point that the text makes twice shows little, as the other sentence still makes it."
)


def headline(found: Explanation) -> str:
    return f"{found['label']}, with probability {found['probabilities'][found['label']]:.2f}"


def shaded(text: str, found: Explanation) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Each sentence, its effect in points, and its background's red, green and blue."""
    strongest = max(FULL_SHADE, *(abs(sentence["effect"]) for sentence in found["sentences"]))
    for sentence in found["sentences"]:
        effect = sentence["effect"]
        depth = 0.55 * abs(effect) / strongest
        shade = tuple(round(255 + depth * (part - 255)) for part in (FOR if effect > 0 else AGAINST))
        yield text[sentence["start"] : sentence["end"]], f"{100 * effect:+z.1f}", shade


def show_explanation(text: str, found: Explanation, in_colour: bool) -> str:
    """Safe to print as it is: the only control characters are ours."""
    lines = [printable(headline(found)), *textwrap.wrap(HOW_TO_READ, 100), ""]
    for sentence, points, shade in shaded(text, found):
        for number, line in enumerate(textwrap.wrap(printable(" ".join(sentence.split())), 92)):
            if in_colour:
                line = "\x1b[30;48;2;{};{};{}m".format(*shade) + line + "\x1b[0m"
            lines.append(f"{'' if number else points:>6}  {line}")
    return "\n".join(lines)


def explanation_report(query: str, text: str, found: Explanation) -> str:
    parts: list[object] = []
    for (sentence, points, shade), place, end in zip(
        shaded(text, found), found["sentences"], [0, *(place["end"] for place in found["sentences"])], strict=False
    ):
        parts += [text[end : place["start"]], tag("span", sentence, style=f"background: rgb{shade}")]
        parts.append(tag("sup", points))
    probabilities = found["probabilities"]
    likeliest = commonest_labels(probabilities, MOST_BARS)
    chart = bars((label, probabilities[label], f"{probabilities[label]:.2f}", INK) for label in likeliest)
    return page(
        "Stance explanation",
        [
            tag("h1", query or "Stance explanation"),
            section(f"The model says {headline(found)}", "", chart),
            section(
                "What moved it",
                f"Blue speaks for the label, and orange against it. {HOW_TO_READ}",
                tag("p", *parts, class_="shaded"),
            ),
        ],
    )
