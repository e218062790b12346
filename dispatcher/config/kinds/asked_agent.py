"""Finding the agent that a task asks for, as in "use codex to fix this". To mention one is not to ask for it."""

import re
from typing import NamedTuple

# How people write each. Plain "pi" is more often a number, so it counts only where somebody is addressed.
_NAMES = {
    "codex": r"(?:openai(?:'s)? )?codex",
    "opencode": "opencode",
    "openclaw": "openclaw",
    "claude": r"claude(?:[ -]code)?",
    "gemini": "gemini",
    "pi": r"pi(?=(?: coding)? (?:agent|cli))",
}
_SORT = r"(?:(?: coding)? (?:sub-?agent|agent|cli))?"
_POLITE = r"(?:(?:please|now|then|and|just|let's|(?:can|could|would) you|i(?: want| need|'d like) you to),? ){0,4}"
_CLAUSE = rf"(?:^|[,:] | - |\(|\b(?:and|then) ){_POLITE}"
_END = r"(?:,? please)?\)?$"
_VERB = r"(?!(?:and|or|vs|versus|is|was|has|had|been|installed|support)\b)[a-z]"
_ORDERS = (
    rf"{_CLAUSE}(?:use|run|spawn|launch|start) AGENT(?: to (?!\d)| for (?:this|that|it)\b|[,:] | and |{_END})",
    rf"^{_POLITE}(?:with|using|via) AGENT(?:[,:] | (?!and\b|or\b))(?!(?:i|we|my|our|the|it)\b)",
)
_ADDRESSES = (
    rf"{_CLAUSE}(?:ask|tell|get|i want|i'd like) AGENT to ",
    rf"^{_POLITE}(?:ask|have|let) AGENT {_VERB}",
    rf"{_CLAUSE}(?:hand|give|send|delegate) (?:this|it|that)(?: task| job)?(?: over| off)? to AGENT(?:[,:] |{_END})",
    rf"^(?:hey )?(?:@AGENT[,:]? |AGENT[,:] ){_VERB}",
)
_MEANS = rf"\b(?:with|using|via) AGENT(?:{_END}|[,:] | and )"
# "Use gemini for embeddings" may be about a model in the user's own program. These three are nothing but agents.
_ONLY_AGENTS = ("codex", "opencode", "openclaw")
_LOOSELY = rf"{_CLAUSE}(?:(?:use|run) AGENT (?:for|on) |AGENT please )"
# With these, "with codex" says what the task is about, and not who is to do it.
_ABOUT_IT = re.compile(
    r"\b(?:compar|contrast|replac|swap|integrat|connect|compatib|interop|benchmark|experience|familiar|started\b)"
    r"|\b(?:not|never|don't|without|stop|avoid|when|while|if|how|what|what's|why|who|about)\b"
    r"|\b(?:works?|working|fails?|failing|crash(?:es)?|breaks?|wrong|problems?|issues?|made|built|written|chat|talk|is|are)"
    r" (?:with|using|via)\b"
)
# What follows a colon is material, such as a pasted email, and asks for nothing.
_MATERIAL = re.compile(r":\s")
_QUOTED = re.compile(r"```.*?(?:```|\Z)|`[^`\s]* [^`\n]*`|\"[^\"\n]*\"|“[^“”\n]*”|^[ \t]*>[^\n]*", re.DOTALL | re.M)


class Asked(NamedTuple):
    agent: str
    words: str  # Those that ask for it.


def asked_agent(task: str) -> Asked | None:
    """Return the first agent that the task asks for."""
    text = _QUOTED.sub(" … ", task.casefold().replace("’", "'")).replace("`", "")
    if material := _MATERIAL.search(text):
        text = f"{text[: material.start()]}: x"
    for sentence in re.split(r"[.!?;](?:\s|$)|\n", text):
        if asked := _asked_in(" ".join(sentence.split()).lstrip("-* ")):
            return asked
    return None


def _asked_in(sentence: str) -> Asked | None:
    mentioned = [agent for agent in _NAMES if re.search(rf"\b{agent}\b", sentence)]
    found = []
    for agent in mentioned:
        named = rf"(?:the |an? )?{_NAMES[agent]}{_SORT}"
        addressed = rf"(?:the )?pi{_SORT}" if agent == "pi" else named
        patterns = [each.replace("AGENT", named) for each in _ORDERS]
        patterns += [each.replace("AGENT", addressed) for each in _ADDRESSES]
        if agent in _ONLY_AGENTS:
            patterns.append(_LOOSELY.replace("AGENT", named))
        # "Caption the images using gemini" is about a model, unless it says "gemini cli".
        is_surely_agent = agent in _ONLY_AGENTS or re.search(rf"\b{agent}[ -](?:code|cli|agent|coding)\b", sentence)
        if is_surely_agent and not _ABOUT_IT.search(sentence):
            patterns.append(_MEANS.replace("AGENT", named))
        match = re.search("|".join(patterns), sentence)
        if match and not _is_one_of_a_list(agent, sentence):
            found.append((match.start(), Asked(agent, re.sub(rf"^\W+|(?<={agent}).*", "", match[0]))))
    return min(found)[1] if found else None


def _is_one_of_a_list(agent: str, sentence: str) -> bool:
    return bool(re.search(rf"\b{agent}{_SORT}(?:,| and| or| vs) (?:{'|'.join(_NAMES)})\b", sentence))
