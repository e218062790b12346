"""Frontmatter as people write it in agent files. No fault in one field costs a restriction."""

import pytest

from dispatcher.config.kinds.kind_files import KindFile
from runner.errors import BadInput

DIALOGUE = 'Context: a bug\nuser: "Fix #4"\nassistant: "Yes" and more\nuser: "Thanks"'


@pytest.fixture
def read(tmp_path):
    def content(header, agent="claude", end="---"):
        path = tmp_path / "a.md"
        path.write_text(f"---\nname: a\n{header}\n{end}\nThe prompt.\n")
        return KindFile(path, "project", agent, []).content

    return content


@pytest.mark.parametrize(
    "description",
    [
        "One\ntwo",
        "One: x\n  two: y",
        "One #4\n\nNote: two\n- three",
        '"One" and two',
        '"Never closed',
        "[Beta] One",
        f"Examples:\n{DIALOGUE}",
        f"Use it. <example>\n{DIALOGUE}\ntools: Bash\nmodel: big\n</example>\n<example>\nname: b\n</example>",
        f"<example>\n{DIALOGUE}",
    ],
)
def test_a_description_is_kept_whole_and_hides_no_restriction(read, description):
    kind = read(f"description: {description}\ncolor: a: b\ntools: Read, Grep\ndisallowedTools:\n- Grep")

    assert kind.description.split() == description.split()
    assert (kind.kind, kind.model, kind.tools, kind.disallowed_tools) == ("a", None, ("Read", "Grep"), ("Grep",))


@pytest.mark.parametrize(
    ("header", "field", "value"),
    [
        ("description: |\n  One\n  tools: Bash\ntools: Read", "description", "One\ntools: Bash"),
        ('description: "One\n  two"', "description", "One two"),
        ("description: 12", "description", "12"),
        ("description: a\nTools: many of them\ntools: Read", "tools", ("Read",)),
        ('description: a\n"tools": Read # only', "tools", ("Read",)),
        ("tools:Read", "tools", ("Read",)),
        ("tools: Bash\ntools: Read", "tools", ("Read",)),
        ("tools:\n\t- Read, Grep", "tools", ("Read", "Grep")),
        ("tools: Bash(npm run test: *)", "tools", ("Bash(npm run test: *)",)),
        ("tools: Read, web_search, web-fetch, LSP, todo, TaskList", "tools", ("Read",)),
        ('tools: ["*"]', "tools", None),
        ("mcpServers:\n  docs:\n    tools: [a]", "tools", None),
        ("disallowedTools: Bash\ndisallowedTools: ['Write, Edit']", "disallowed_tools", ("Bash", "Write", "Edit")),
        ("disallowedTools: web_search, ExitPlanMode", "disallowed_tools", ("websearch",)),
        ("model: Sonnet[1m]", "model", "sonnet"),
        ("model: opusplan", "model", "opus"),
        ("model: default", "model", None),
        ("name: 007", "kind", "007"),
        ("name: team:Reviewer 2", "kind", "team-Reviewer-2"),
    ],
)
def test_a_field_is_read_as_it_was_meant(read, header, field, value):
    found = getattr(read(header), field)

    assert (found.strip() if isinstance(found, str) else found) == value


def test_pis_models_and_long_rules(read):
    kind = read("model: anthropic/claude-sonnet-4-5:high", "pi", end="--------")

    assert (kind.model, kind.thinking, kind.system_prompt) == ("anthropic/claude-sonnet-4-5", "high", "The prompt.")
    assert read("model: qwen3:8b", "pi").model == "qwen3:8b"


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("description: One\n  tools: Read", "line 4: `tools:` stands inside `description`"),
        ("color: red\n  disallowedTools: Bash", "`disallowedTools:` stands inside `color`"),
        ("description: <example>\ntools: Read\n</example>", "stands inside `description`"),
        ("description: One\n---\ntwo\ntools: Read", "ends the frontmatter before `tools:`"),
        ("tools: Read\ndescription: One\ntwo\ntools: Bash", "both give `tools`"),
        ("disallowedTools: Write,\nBash", "not valid YAML"),
        ("disallowedTools: Wrote", "did you mean `write`"),
        ("tools: Task, mcp__docs__search", "all of its tools were dropped"),
        ("tools: false", "takes the names of tools"),
        pytest.param("a: b\n" * 1001, "more than 1,000 lines", id="long"),
    ],
)
def test_what_could_cost_a_restriction_is_refused(read, header, cause):
    problem = read(header)

    assert isinstance(problem, BadInput) and cause in str(problem)
