"""The report, the HTTP service and its live page."""
