"""Learning from machines' votes beside people's. A student can skip this file.

Each weight is tried as a training of its own, and the people's validation votes choose. The first is none.
"""

from dataclasses import replace
from typing import Any

from stance.training.batches import validation_steps
from stance.training.perspectives import DocumentExample, Example
from stance.training.plan import Plan

MACHINE_WEIGHTS = (0.0, 0.25, 1.0)  # of a machine's vote, where a person's is 1


def weights_to_try(plan: Plan) -> tuple[float, ...]:
    return MACHINE_WEIGHTS if plan.taught else MACHINE_WEIGHTS[:1]


def with_machine_weight(plan: Plan, weight: float) -> Plan:
    """`plan` has people's votes alone."""
    if not weight:
        return plan
    examples: list[Any] = list(plan.examples)
    weighted = replace(plan, machine_weight=weight)
    for document in plan.taught:
        target, passages = weighted.machine_target(document), plan.passages[document.id]
        votes = len(set(document.voters))
        if plan.settings.pool_logits:
            examples.append(DocumentExample(passages, target, votes))
        else:
            examples += [Example(passage, target, votes) for passage in passages]
    return replace(
        weighted, examples=examples, steps=validation_steps(examples, plan.settings)[-1] if plan.steps else 0
    )
