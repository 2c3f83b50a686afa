"""report.html: timelines beside the videos, in a page that opens from disk."""

from pipeline.report.writer import DETAILS_FOLDER, REPORT_FILE, Report

__all__ = ["DETAILS_FOLDER", "REPORT_FILE", "Report"]
