import os

import pytest
from hypothesis import HealthCheck, settings

_PATIENT = {"deadline": None, "suppress_health_check": list(HealthCheck), "database": None}
settings.register_profile("quick", max_examples=50, derandomize=True, **_PATIENT)
settings.register_profile("long", max_examples=2000, derandomize=False, **_PATIENT)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With BFDPY_NO_SKIPS set, as where every tool is installed, a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("BFDPY_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, but BFDPY_NO_SKIPS is set: {report.longrepr}"
    return report
