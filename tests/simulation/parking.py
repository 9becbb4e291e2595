"""The right end of a parked operation. The audit only says that one is parked."""

from coordinators.model import Verb
from tests.simulation.workload import NO_ACCOUNT


def wrongly_parked(operation, actions, answers):
    """Says what is wrong, if anything. `actions` are its witnesses, each a step's index and a verb."""
    transaction = operation.transaction
    if operation.params["fragile"] != NO_ACCOUNT:
        return "nothing refused it"
    if len(set(actions)) < len(actions):
        return "an action ran twice"
    step, verb = _refused_action(transaction)
    by_verb = {each: {index for index, ran in actions if ran == each} for each in Verb}
    if verb is Verb.UNDO:
        right = by_verb[Verb.DO] - by_verb[Verb.UNDO] == set(range(step.index + 1))
        right = right and by_verb[Verb.UNDO] <= by_verb[Verb.DO] and not by_verb[Verb.CONFIRM]
    else:
        done = step.index if verb is Verb.DO else len(transaction.steps)
        right = by_verb[Verb.DO] == set(range(done)) and not by_verb[Verb.UNDO]
    if not right:
        return f"{verb} {step.index} was refused, and it ran {actions}"
    true_answers = {"unknown", "committed"} if step in transaction.follow_ups else {"unknown"}
    if false_answers := set(answers) - true_answers:
        return f"its client was told {min(false_answers)}"
    return None


def _refused_action(transaction):
    return next(
        (step, verb)
        for step in transaction.all_steps
        for verb in Verb
        if (action := step.action(verb)) and "fragile" in action.statements[0].names
    )
