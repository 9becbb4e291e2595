import asyncio

from harness.scenario.model import Fault
from tests.harness.faults.stand_in import Trial


async def test_a_fault_keeps_its_time_however_late_its_work_begins(monkeypatch):
    clock = [0]
    monkeypatch.setattr(Trial, "now_s", staticmethod(lambda: clock[0]))
    record, work = Trial("2pc").fault_schedule.inflict(Fault("kill", "coordinator", for_s=0.01), 3600)
    clock[0] = 3600
    await asyncio.wait_for(work, 10)
    assert (record.fired, record.struck_s) == (True, 3600)
