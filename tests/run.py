"""Run the tests. Needs only Python 3.11+ and git: everything else is fetched into .tools/.

usage: python3 tests/run.py [--quick | --whole] [--setup-only] [pytest arguments]
       python3 tests/run.py --projects [pytest arguments]
       python3 tests/run.py --benchmark [row ...]

  --quick       leave out the slow tests, and do not fetch the agent CLIs, the real projects or the real model
  --whole       also run the rows of the large tables that CI leaves out, and fetch their toolchains
  --setup-only  fetch, and run nothing
  --projects    run every case of tests/projects/, not only the usual slice, and print their table
  --benchmark   measure instead of testing: see tests/benchmark/

Where Linux allows it, the tests run in a network namespace that has only a loopback interface.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.rig import fetch, namespace
from tests.rig.layout import ROOT


def names_a_test(argument: str) -> bool:
    return bool(argument) and not argument.startswith("-") and Path(argument.partition("::")[0]).exists()


def main(arguments: list[str]) -> None:
    if arguments in (["-h"], ["--help"]):
        print(__doc__)
        return
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("The tests need Python 3.11 or newer.")
    quick = "--quick" in arguments
    if "--whole" in arguments:
        os.environ["WHOLE_TABLES"] = "1"
    try:
        fetch.fetch_all(agents=not quick)
    except fetch.FetchError as error:
        sys.exit(str(error))
    if "--setup-only" in arguments:
        return

    options = ["-m", "not slow"] if quick else []
    folder = ROOT / "tests"
    if "--projects" in arguments:
        os.environ["WHOLE_TABLES"] = "1"  # After the fetch, since these rows need no further toolchains.
        options += ["-p", "tests.projects.report"]
        folder /= "projects"
    if not any(map(names_a_test, arguments)):  # One more worker than cores, since tests also wait.
        options += ["-n", str(min(8, (os.cpu_count() or 1) + 1)), "--dist", "worksteal", str(folder)]
    options += [word for word in arguments if word not in ("--quick", "--whole", "--projects")]
    command = [str(fetch.PYTHON), "-m", "pytest", *options]
    if arguments[:1] == ["--benchmark"]:
        os.chdir(ROOT)
        command = [str(fetch.PYTHON), "-m", "tests.benchmark", *arguments[1:]]
    if not namespace.enter():
        print("No network namespace can be made here: tests that run act or an agent CLI are skipped.", file=sys.stderr)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
