"""Commands that fill and search the brain."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher.cli.output import Json, dispatcher, print_json, print_text, say
from dispatcher.cli.text import text_or_stdin
from runner.errors import BadInput

brain = typer.Typer(help="Search past answers and stored pages. No model is asked.", no_args_is_help=True)


@brain.command()
def put(
    name: Annotated[str, Argument(help="The page's name. A page of that name is replaced.")],
    text: Annotated[str | None, Argument(help="Its text, or - to read it from stdin.")] = None,
    file: Annotated[Path | None, Option("--file", metavar="FILE", help="Read its text from a file.")] = None,
    as_json: Json = False,
) -> None:
    """Store a page, and print its path. Kinds with `brain: true` may see it, in any project and on either substrate.

    \b
      branchrun brain put staging 'Staging runs Postgres 16 on port 5433'
      branchrun result ID | branchrun brain put log-stores -
    """

    if file and text is not None:
        raise BadInput("Give the page as text or as a file, not both.")
    path = dispatcher().brain.put(name, file or text_or_stdin(text) or "")
    if as_json:
        print_json({"name": path.stem, "path": path})
    else:
        print(path)


@brain.command()
def query(
    words: Annotated[list[str], Argument(metavar="WORDS...", help="What to look for.")],
    limit: Annotated[int, Option(min=1, max=100, help="How many matches at most.")] = 5,
    as_json: Json = False,
) -> None:
    """Print the best matches among this project's past answers and all stored pages.

    \b
      branchrun brain query postgres on staging
    """

    pages = dispatcher().brain
    matches = pages.query(" ".join(words), limit)
    if as_json:
        print_json(matches)
    else:
        print_text("\n\n".join("\n    ".join([pages.heading(m), *m.text.splitlines()]) for m in matches))
    if not matches:
        say("Nothing matches. Common words such as `the` are not searched.")
