"""Machines -> a sentence for each, and a table, for the terminal and for the audit's report."""

import textwrap

from stance.auditing.machines import MachineRecord
from stance.auditing.summary import Audit
from stance.console import listed, shortened
from stance.reports.markup import Markup, section, table, tag
from stance.reports.terminal import columns
from stance.scoring.alternative import LEAST_DOCUMENTS

THE_CONTROL = "(the control)"
LEAST_ON_A_QUERY = 10  # documents, for it to be named as a machine's worst


def machine_sentence(name: str, record: MachineRecord, found: Audit) -> str:
    rate, advantage, control = record["winning_rate"], record["advantage"], found["machine_control"]["advantage"]
    if rate is None or advantage is None:
        lacking = f"someone who voted on {LEAST_DOCUMENTS} documents that it and another person also voted on"
        if not found["annotators"]:
            lacking = "to know who voted: give --annotator-column NAME or --columns-are-annotators"
        verdict = f"{name} cannot be tested, as the test needs {lacking}."
    else:
        figures = f"(winning rate {rate:.2f} over {record['people']:,} people, advantage {advantage:.2f})"
        verdict = f"{name} may {'' if record['passes'] else 'not '}stand in for a person {figures}."
        if record["passes"] and control is not None and advantage <= control:
            verdict = (
                f"{name} passes the test {figures}, but is no better than the control, which reads nothing "
                f"({control:.2f})."
            )
        if record["people"] < 3:
            verdict += " The test is meant for three people or more."
    if record["agreement"] is None:
        return verdict

    label, lean = max(record["lean"].items(), key=lambda pair: pair[1] or 0)
    leaning = (
        f"It leans to {listed([label])} by {100 * lean:.0f} points" if lean and lean >= 0.02 else "It leans to no label"
    )
    queries = {
        query: own["agreement"] or 0
        for query, own in record["by_query"].items()
        if own["documents"] >= LEAST_ON_A_QUERY
    }
    worst = [
        f"{listed([query])} ({queries[query]:.0%})"
        for query in sorted(queries, key=queries.__getitem__)[: min(2, len(queries) - 1)]
    ]
    return f"{verdict} {leaning}" + (f", and agrees with people least on {' and '.join(worst)}." if worst else ".")


def machine_sentences(found: Audit) -> list[str]:
    return [machine_sentence(shortened(name), record, found) for name, record in found["machines"].items()]


def machine_rows(found: Audit) -> list[list[str]]:
    def share(value: float | None) -> str:
        return "n/a" if value is None else f"{value:.2f}"

    return [["Machine", "Votes", "Agreement", "Winning rate", "Advantage", "Passes"]] + [
        [
            shortened(name),
            f"{record['votes']:,}",
            *map(share, (record["agreement"], record["winning_rate"], record["advantage"])),
            {True: "yes", False: "no", None: "n/a"}[record["passes"]],
        ]
        for name, record in [*found["machines"].items(), (THE_CONTROL, found["machine_control"])]
    ]


OF_THE_TEST = (
    "By the alternative annotator test (Calderon, Reichart and Dror, 2025). The advantage is how often a machine is as "
    "near to the other people as a person is. The control always gives the commonest vote on the query's "
    "other documents."
)


def show_machines(found: Audit) -> str:
    lines = [textwrap.fill(line, 110, subsequent_indent="  ") for line in machine_sentences(found)]
    return "\n".join(["\nMachines", *lines, "", columns(machine_rows(found), "  "), textwrap.fill(OF_THE_TEST, 110)])


def machines_section(found: Audit) -> Markup:
    sentences = tag("ul", *(tag("li", line) for line in machine_sentences(found)))
    return section("Machines", OF_THE_TEST, sentences, table(machine_rows(found)))
