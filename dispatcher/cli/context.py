"""Commands about context files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher.api.contexts import PAYLOAD_SECONDS, TITLES, role_named
from dispatcher.cli.amounts import amount_option
from dispatcher.cli.output import Json, dispatcher, print_json, print_text, say
from dispatcher.cli.text import file_text, text_or_stdin
from runner.contract.amounts import whole_seconds
from runner.errors import BadInput

HELP = """\
Keep a thread as one Markdown file, word for word.

\b
  FILE=$(branchrun context create api-audit --background 'We ship on Friday.')
  branchrun context append $FILE --role directive --content 'List the breaking changes.'
  branchrun spawn --kind reviewer --context $FILE
"""
context = typer.Typer(help=HELP, no_args_is_help=True)
File = Annotated[Path, Argument(help="The context file.")]


def _text(option: str, text: str | None, file: Path | None) -> str | None:
    if text is not None and file:
        raise BadInput(f"Give --{option} or --{option}-file, not both.")
    return file_text(file) if file else text_or_stdin(text)


@context.command()
def create(
    slug: Annotated[str, Argument(help="1 to 48 of a-z, 0-9 and -.")],
    task: Annotated[str, Option(help="One line on what the thread is about.")] = "",
    background: Annotated[str | None, Option(help="What every round should know, or - for stdin.")] = None,
    background_file: Annotated[Path | None, Option(metavar="FILE", help="Read that from a file.")] = None,
    directive: Annotated[str | None, Option(help="The directive of round 1.")] = None,
    folder: Annotated[Path, Option("--dir", help="Where to put the file.")] = Path("sub-agents"),
    as_json: Json = False,
) -> None:
    """Make a context file, and print its path.

    \b
      branchrun context create api-audit --background-file notes.md --directive 'List the breaking changes.'
    """
    contexts = dispatcher().contexts
    text = _text("background", background, background_file) or ""
    path = contexts.create(folder, slug, task, text)
    if directive and directive.strip():
        contexts.append(path, "directive", directive)
    if as_json:
        print_json({"path": path})
    else:
        print(path)


@context.command()
def append(
    file: File,
    role: Annotated[str, Option(metavar="|".join(TITLES), help="What the text is.")],
    content: Annotated[str | None, Option(help="The text. By default it is read from stdin.")] = None,
    content_file: Annotated[Path | None, Option(metavar="FILE", help="Read the text from a file.")] = None,
    as_json: Json = False,
) -> None:
    """Add a directive, an output or a message. A repeat of the role's latest entry is dropped.

    \b
      branchrun context append FILE --role directive --content 'Now fix the worst one.'
    """
    chosen = role_named(role)
    text = _text("content", "-" if content is None and not content_file else content, content_file)
    item = dispatcher().contexts.append(file, chosen, text or "")
    if as_json:
        print_json({"appended": item is not None, "role": chosen, "round": item and item.round})
    elif item:
        say(f"Added the {chosen} of round {item.round}." if item.round else "Added the message.")
    else:
        say(f"That repeats the latest {chosen}, so it was dropped.")


@context.command()
def show(file: File, as_json: Json = False) -> None:
    """Print the file, with any answer that has come since. --json gives its entries one by one.

    \b
      branchrun context show FILE --json
    """
    found = dispatcher().contexts.read(file)
    if as_json:
        print_json({"path": found.path, "slug": found.slug, "created": found.created, "entries": found.items})
    else:
        print_text(found.text)


@context.command()
def payload(
    file: File,
    agent_id: Annotated[str | None, Option(help="The OpenClaw agent.")] = None,
    model: Annotated[str | None, Option(metavar="VENDOR/MODEL", help="Its model.")] = None,
    timeout: Annotated[
        int, amount_option("--timeout", "TIME", "How long it may run, such as 10m.", whole_seconds)
    ] = PAYLOAD_SECONDS,
    as_json: Annotated[bool, Option("--json", help="It is JSON in any case.")] = False,
) -> None:
    """Print the arguments of an OpenClaw `sessions_spawn` call that runs the latest directive.

    \b
      branchrun context payload FILE --agent-id research --timeout 10m
    """
    print_json(dispatcher().contexts.payload(file, agent_id, model, timeout))
