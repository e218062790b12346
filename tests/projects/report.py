"""The pytest plugin of `tests/run.py --projects`. It prints what the cases recorded."""

from statistics import median

from tests.projects.catalog import PROJECTS
from tests.projects.patches import PATCHES

HEADINGS = (
    *("project", "source, tests", "installed as", "proven", "tests pass after `apply`", "bad patches failed"),
    "proven with no set-up",
    "median seconds a job",
)

_cases: dict[str, dict] = {}


def pytest_runtest_logreport(report):
    if "project" in (facts := dict(report.user_properties)):
        _cases[report.nodeid] = facts


def pytest_unconfigure(config):
    if _cases and not hasattr(config, "workerinput"):
        print(f"\n{table(list(_cases.values()))}")


def table(cases: list[dict]) -> str:
    """A case that stopped early has recorded less, and counts against its project."""
    rows = [f"| {' | '.join(HEADINGS)} |", "|---" * len(HEADINGS) + "|"]
    for project in PROJECTS.values():
        if not (own := [case for case in cases if case["project"] == project.name]):
            continue
        fixes = [case for case in own if case["kind"] == "fix"]
        seconds = [case["seconds"] for case in own if "seconds" in case]
        cells = (
            *(project.name, f"{project.older}, {project.newer}", project.shape),
            _share([_is_proven(case) for case in fixes]),
            _share([case.get("passes_after_apply", False) for case in fixes]),
            _share([case.get("state") == "failed/verify" for case in own if case["kind"] in PATCHES.keys() - {"fix"}]),
            _share([_is_proven(case) for case in own if case["kind"] == "inferred"]),
            f"{median(seconds):.1f}" if seconds else "-",
        )
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def _is_proven(case: dict) -> bool:
    return case.get("verdict") == "proven" and case["state"] == "done"


def _share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"
