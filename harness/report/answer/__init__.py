"""The run's answer in words. The page, the terminal and the decision record all give this one."""

from harness.report.answer.assemble import answer
from harness.report.answer.model import Answer

__all__ = ["Answer", "answer"]
