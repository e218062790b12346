"""From what `intake` was given to the job that it starts."""

from dispatcher.config.disk import expand
from dispatcher.config.userfiles import read_bytes, suggestion
from dispatcher.features.intake.imap import fetch_mail
from dispatcher.features.intake.issue import read_issue
from dispatcher.features.intake.letter import Letter
from dispatcher.features.intake.mail import MAIL_LIMIT, parse_mail
from dispatcher.features.intake.task import request_for
from dispatcher.spawn.request import Request
from dispatcher.state.service import Service
from runner.errors import BadInput

SOURCES = ("chat", "issue", "email", "proton")


def intake_request(
    service: Service,
    source: str,
    given: str | None,
    options: Request,
    *,
    message_id: str | None = None,
    instruction: str | None = None,
) -> Request:
    """Return the request. `given` is a chat's text, an issue's name or URL, or the path of an .eml file."""
    service.refuse_inside_job()
    source = source.strip().lower()
    if source not in SOURCES:
        raise BadInput(f"There is no source `{source}`{suggestion(source, SOURCES)}. Use {', '.join(SOURCES)}.")
    if message_id is not None and source in ("chat", "issue"):
        raise BadInput("--message-id names an email. Use it with --from email or --from proton.")
    if source == "chat":
        if instruction is not None:
            raise BadInput("A chat message is your own instruction already. Leave out --instruction.")
        return options.model_copy(update={"task": given})
    if options.task_file:
        raise BadInput("--task-file is for --from chat. Give an issue's name or an .eml file as the argument.")
    if source == "issue":
        return request_for(service, read_issue(service, given or "", options.repo_secret), instruction, options)
    return request_for(service, _email(service, source, given, message_id), instruction, options)


def _email(service: Service, source: str, file: str | None, message_id: str | None) -> Letter:
    if file and message_id is None:
        path = service.folder / expand(file)
        return parse_mail(read_bytes(path, MAIL_LIMIT), path)
    if file or message_id is None:
        raise BadInput("Name the email in one way: as an .eml file, or with --message-id.")
    data = fetch_mail(service.settings, service.folder, message_id, proton=source == "proton")
    return parse_mail(data, f"The email {message_id}")
