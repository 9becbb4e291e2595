"""Which steps change a store."""

from coordinators.model import Step
from coordinators.stores.action import takes_locks


def writes(step: Step) -> bool:
    """False for a step that only selects, and has nothing but selects to undo."""
    if step.do.program:
        return any(action and action.program and action.program.writes for action in (step.do, step.undo))
    statements = (*step.do.statements, *(step.undo.statements if step.undo else ()))
    if step.api and any(takes_locks(statement.texts) for statement in statements):  # as SELECT charge(...)
        return True
    return any(statement.texts[0].lstrip()[:6].lower() != "select" for statement in statements)
