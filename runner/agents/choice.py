"""Which agent, provider and model run a job. Nothing here starts a program or imports a heavy library."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.agents.accounts import account_name, serves
from runner.agents.adapters import ADAPTERS
from runner.agents.base import Setup
from runner.agents.fence import fencing_for, objection_to
from runner.agents.logins import HOW_TO_LOG_IN, find_login, for_login, takes_login
from runner.agents.pairings import agents_of, binary_of, common_api, pairings, providers_of
from runner.agents.program import program_argv
from runner.agents.repo_settings import RepoFiles
from runner.agents.sizes import check_sizes
from runner.agents.tools import tools_of
from runner.contract.base import Substrate
from runner.contract.files import SKILLS
from runner.contract.job import Job
from runner.contract.kind import Api, Kind
from runner.contract.notify import NOTIFY_SECRET
from runner.contract.providers import (
    CLAUDE_TOKEN,
    GITHUB_SECRETS,
    KNOWN_SECRETS,
    STAKE_MODELS,
    Provider,
    apis_for,
    native_name,
    resolve,
)
from runner.contract.secrets import secret_names
from runner.errors import BadInput
from runner.gateway.credentials import Credential
from runner.stop import JobFailure

# A program without an adapter has no way to be told these.
ADAPTER_FIELDS = ("tools", "disallowed_tools", "thinking", "system_prompt", "mcp_servers", "fallback_agents")


@dataclass(frozen=True)
class Choice:
    agent: str | None  # None for a program without an adapter.
    binary: str
    upstream: Provider | None = None
    api: Api | None = None
    model: str | None = None
    credential: Credential | None = None
    account: str | None = None  # Whose usage limit applies.
    interpreter: tuple[str, ...] = ()  # What runs the binary, where its first line must not choose that.
    notes: tuple[str, ...] = ()
    secret_values: tuple[str, ...] = field(default=(), repr=False)

    @property
    def provider(self) -> str | None:
        return self.upstream.name if self.upstream else None


def check(kind: Kind, substrate: Substrate) -> None:
    """Refuse a kind that cannot run as it is written."""
    providers = [resolve(entry, {}) for entry in kind.providers]
    held_back = {*KNOWN_SECRETS, *GITHUB_SECRETS, *(provider.secret for provider in providers)}
    if exposed := [name for name in kind.secrets if name in held_back]:
        raise BadInput(
            f"Kind {kind.kind} lists {exposed[0]} under `secrets`, but an agent never holds a model key or the GitHub "
            "token. Remove it. `providers` gives a model, and a narrower token can go under another name."
        )
    if NOTIFY_SECRET in (*kind.secrets, *(provider.secret for provider in providers)):
        raise BadInput(f"No job gets {NOTIFY_SECRET}. If kind {kind.kind} needs such a URL, put it under another name.")
    if borrowed := [provider for provider in providers if provider.secret in GITHUB_SECRETS]:
        raise BadInput(f"Provider {borrowed[0].name} would be sent {borrowed[0].secret}. Give it a secret of its own.")
    if kind.adapter is None:
        _check_program(kind, substrate)
        return
    if objection := objection_to(kind, kind.adapter):
        able = [name for name in ADAPTERS if not objection_to(kind, name)]
        raise BadInput(
            f"Kind {kind.kind}: {kind.adapter} cannot {objection}. Change its tools, or use {' or '.join(able)}."
        )
    for provider in providers:
        if not any(common_api(agent, provider) for agent in agents_of(kind)):
            able = [name for name in ADAPTERS if common_api(name, provider)]
            raise BadInput(
                f"Kind {kind.kind}: {kind.adapter} cannot use {provider.name}, which speaks only the "
                f"{' and '.join(provider.apis)} protocol. Use {' or '.join(able)} with it, or another provider."
            )
        if not (kind.model or provider.model or provider.name in STAKE_MODELS):
            raise BadInput(f"Kind {kind.kind}: provider {provider.name} has no default model. Give it a `model`.")
        check_sizes(kind, provider, agents_of(kind))


def choose(job: Job, environ: Mapping[str, str], used_up: frozenset[str] = frozenset()) -> Choice:
    """Return the first agent that has credentials, with the first of its providers that has.

    The accounts in `used_up` are passed over, unless that leaves none.
    """
    kind = job.kind
    first = first_choice(job, environ)
    if first is None:
        raise JobFailure("auth", f"{lack_of_credentials(job, environ)} Then retry the job.")
    choice = next((each for each in _alternatives(job, environ) if each.account not in used_up), first)
    if job.limits.budget_usd is not None and (failure := _unpriced(choice)):
        raise failure
    notes = [*choice.notes]
    if first.agent != kind.adapter:
        notes.append(f"{kind.adapter} had no credentials, so {choice.agent} did the work.")
    if choice != first:
        agent = f", with {choice.agent}" if choice.agent != first.agent else ""
        other = "another account there" if choice.provider == first.provider else choice.provider
        notes.append(f"{first.provider} was at its usage limit, so the job used {other}{agent}.")
    if choice.agent and kind.tools and (lacking := tools_of(kind).offered - set(ADAPTERS[choice.agent].tools)):
        notes.append(f"{choice.agent} has no tool for: {', '.join(sorted(lacking))}.")
    if (fencing := fencing_for(kind, choice.agent)) and fencing.limits:
        notes.append(f"{choice.agent} cannot keep to the kind's tools by itself, so the sandbox kept {fencing.limits}.")
    names = secret_names(kind, job.repo, environ)
    values = [
        *(environ.get(name, "").strip() for name in sorted(names)),
        choice.credential.value if choice.credential else "",
    ]
    return replace(choice, notes=tuple(notes), secret_values=tuple(dict.fromkeys(filter(None, values))))


def accounts(job: Job, environ: Mapping[str, str]) -> list[str]:
    """Return the accounts that could serve the job, the preferred one first."""
    try:
        return list(filter(None, (choice.account for choice in _alternatives(job, environ))))
    except BadInput:  # A job.json that was edited by hand is that job's failure alone.
        return []


def provider_variables(kind: Kind) -> tuple[list[str], list[str]]:
    """Return the names of all keys, and of all addresses, on which this kind's accounts may depend."""
    providers = providers_of(kind, {})
    keys = [provider.secret for provider in providers if provider.secret]
    return [*keys, CLAUDE_TOKEN], [provider.url_variable for provider in providers if provider.url_variable]


def key_names(kind: Kind) -> list[str]:
    """Return the secrets of which any one lets this kind run. Empty if it needs none."""
    pairs = [*pairings(kind, {})]
    if any(provider.secret is None for _, provider in pairs):
        return []
    names = [provider.secret for _, provider in pairs if provider.secret]
    if any(agent == "claude" and takes_login(agent, provider) for agent, provider in pairs):
        names.append(CLAUDE_TOKEN)
    return list(dict.fromkeys(names))


def has_login(kind: Kind, environ: Mapping[str, str]) -> bool:
    """Return whether this machine has a subscription's login that a local job of this kind could use."""
    usable = (provider for agent, provider in pairings(kind, environ) if takes_login(agent, provider))
    return any(find_login(provider, "local", environ) for provider in usable)


def first_choice(job: Job, environ: Mapping[str, str]) -> Choice | None:
    """Return what would run the job while no provider is at its limit, or None if nothing has credentials."""
    return next(_with_credentials(job, environ), None)


def would_invoke(job: Job, choice: Choice | None = None) -> list[str]:
    """Return the command line for this choice, or else for the kind's first agent and provider."""
    if job.kind.adapter is None:
        return program_argv(job, binary_of(job.kind, None), "<prompt>", Path("<prompt-file>"))
    choice = choice or _paired(job, *next(pairings(job.kind, {})))
    places = Path("<settings>"), Path("<workspace>"), Path("<inputs>")
    setup = setup_for(job, choice, "<gateway>", "<key>", RepoFiles(), *places)
    return [choice.binary, *ADAPTERS[choice.agent or ""].launch(setup).args, *setup.kind.args]


def setup_for(
    job: Job, choice: Choice, url: str, key: str, repo: RepoFiles, folder: Path, workspace: Path, inputs: Path
) -> Setup:
    assert choice.upstream and choice.provider and choice.api and choice.model
    tools, fencing = tools_of(job.kind, open_web=job.policy.is_open), fencing_for(job.kind, choice.agent)
    return Setup(
        # A kind's `args` are written for its own agent, not for a fallback.
        kind=job.kind if choice.agent == job.kind.adapter else job.kind.model_copy(update={"args": ()}),
        tools=fencing.widened(tools) if fencing else tools,
        provider=choice.provider,
        context_size=choice.upstream.context_size,
        output_limit=choice.upstream.output_limit,
        api=choice.api,
        model=choice.model,
        url=url,
        key=key,
        is_login=bool(choice.credential and choice.credential.is_login),
        timeout=job.limits.timeout,
        folder=folder,
        workspace=workspace,
        inputs=inputs,
        skills=inputs / SKILLS if job.kind.skills else None,
        repo=repo,
    )


def _check_program(kind: Kind, substrate: Substrate) -> None:
    if kind.invocation == "openclaw-agent" and (substrate == "gha" or kind.sandbox == "required" or kind.providers):
        raise BadInput(
            f"Kind {kind.kind} has `invocation: openclaw-agent`, which runs your own OpenClaw: on this machine, with "
            "its own providers and no sandbox. Run it that way with --substrate local, or use `agent: openclaw`."
        )
    unusable = [name for name in ADAPTER_FIELDS if getattr(kind, name) != Kind.model_fields[name].default]
    if kind.max_turns and not kind.providers:
        unusable.append("max_turns")
    if unusable:
        raise BadInput(
            f"Kind {kind.kind} sets `{unusable[0]}`, which cannot be applied to {binary_of(kind, None)}, a program "
            f"without an adapter. Remove it and use `args`, or name an `agent`: {', '.join(ADAPTERS)}."
        )


def _paired(job: Job, agent: str | None, provider: Provider) -> Choice:
    default = STAKE_MODELS.get(provider.name, {}).get("normal")
    model = job.kind.model or provider.model or job.models.get(provider.name) or default
    model = model and native_name(model, provider)
    api = common_api(agent, replace(provider, apis=apis_for(provider, model)))
    return Choice(agent, binary_of(job.kind, agent), provider, api, model)


def _with_credentials(job: Job, environ: Mapping[str, str]) -> Iterator[Choice]:
    kind = job.kind
    if kind.invocation == "openclaw-agent":
        note = "Your own OpenClaw ran this job, with its own keys and no sandbox. Its usage is unknown and uncapped."
        yield Choice(None, binary_of(kind, None), notes=(note,))
    elif kind.adapter is None and not kind.providers:
        yield Choice(None, binary_of(kind, None))
    for agent, provider in pairings(kind, environ):
        key = environ.get(provider.secret or "", "").strip()
        if key or provider.secret is None:
            choice = replace(_paired(job, agent, provider), credential=Credential.key(provider, key))
        elif takes_login(agent, provider) and (login := find_login(provider, job.substrate, environ)):
            choice = replace(_paired(job, agent, for_login(provider)), credential=login)
        else:
            continue
        if job.substrate == "gha":  # Its dispatcher sees no variable, and all its runners have the same.
            written = providers_of(kind, {})[providers_of(kind, environ).index(provider)]
            yield replace(choice, account=account_name(written, ""))
        else:
            yield replace(choice, account=account_name(provider, key))


def _alternatives(job: Job, environ: Mapping[str, str]) -> Iterator[Choice]:
    """Yield the job's first choice, then those that could stand in for it."""
    choices = _with_credentials(job, environ)
    if not (first := next(choices, None)):
        return
    yield first
    for choice in choices:
        assert choice.upstream
        is_served = not job.kind.model or choice.provider == first.provider or serves(choice.upstream, job.kind.model)
        if is_served and not (job.limits.budget_usd is not None and _unpriced(choice)):
            yield choice


def lack_of_credentials(job: Job, environ: Mapping[str, str]) -> str:
    """Return the words for a job that has no key, with every way to give it one."""
    pairs = [*pairings(job.kind, environ)]
    names = [*dict.fromkeys(provider.secret or "" for _, provider in pairs)]
    lack, where = "has no key for a model", "in the environment"
    if job.substrate == "gha":
        lack = "runs on gha, where it has no key for a model"
        where = f"with `branchrun secrets set {names[0]}`, or spawn it with --substrate local"
    possible = {(agent, provider.name) for agent, provider in pairs if takes_login(agent, provider)}
    logins = [how for pairing, how in HOW_TO_LOG_IN.items() if pairing in possible]
    subscription = f" With a subscription, {' or '.join(logins)}." if logins else ""
    return f"Kind {job.kind.kind} {lack}. Set {' or '.join(names)} {where}.{subscription}"


def _unpriced(choice: Choice) -> JobFailure | None:
    from runner.gateway.prices import unpriced

    return unpriced(choice.upstream, choice.model) if choice.upstream and choice.model else None
