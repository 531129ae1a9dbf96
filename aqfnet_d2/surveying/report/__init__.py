"""The inspector's report: one page to check, correct and hand over, with its exports. Nothing here imports PyTorch."""

from .writing import REPORT_FILES, write_report

__all__ = ["REPORT_FILES", "write_report"]
