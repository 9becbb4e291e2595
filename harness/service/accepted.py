"""The files that a system's `accept` names."""

from pydantic import ValidationError

from harness.runfolder.crashes import END_FILE, SavedEnd
from harness.scenario.model import Plan
from workloads.errors import InputError
from workloads.reading import MEGABYTE, read_text, unknown

MAX_FILE_BYTES = 50 * MEGABYTE


def read_accepted(plan: Plan) -> list[SavedEnd]:
    service, where, ends = plan.setting.services[plan.protocol], f"system.{plan.protocol}.accept", []
    names = [each.name for each in service.operations] + [
        k.transaction.name for k in plan.setting.workload.kinds
    ]
    for path in service.accept:
        try:
            end = SavedEnd.model_validate_json(read_text(path, MAX_FILE_BYTES))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        except ValidationError:
            raise InputError(
                f"{where}: {path} is no copy of the {END_FILE} in a crash trial's folder"
            ) from None
        if end.operation not in names:
            raise InputError(f"{where}: {path}: {unknown('operation', end.operation, names)}")
        ends.append(end)
    return ends
