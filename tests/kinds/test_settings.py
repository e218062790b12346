"""Reading a setting from its variable."""

import json
import os

import pytest

from dispatcher.config.project import Project
from dispatcher.config.settings import load_settings
from runner.errors import BadInput


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr("dispatcher.config.settings.user_file", lambda: tmp_path / "config.yaml")

    def read(name, text):
        monkeypatch.setenv(f"BRANCHRUN_{name.upper()}", text)
        return getattr(load_settings(Project(tmp_path), {}), name)

    return read


@pytest.mark.parametrize("text", ['["x"]', "{x}", "[]", "a: b", "2026"])
def test_a_text_is_taken_as_it_is(read, text):
    assert read("imap_folder", text) == text


@pytest.mark.parametrize(
    "pattern", ["[Dd]eploy", "{foo", "[0-9]", "[1]", "[\"']secret", "[]x]", "a{1,3}", "(a,b|c)", "[,;]", r"a\,b"]
)
def test_a_pattern_that_looks_like_yaml_is_one_pattern(read, pattern):
    assert read("hold_patterns", pattern) == (pattern,)


@pytest.mark.parametrize(
    "text", ["deploy, drop table", "deploy;drop table", "deploy\n\ndrop table\n", "deploy,drop table,"]
)
def test_patterns_need_no_brackets(read, text):
    assert read("hold_patterns", text) == ("deploy", "drop table")


@pytest.mark.parametrize("name", ["hold_patterns", "hold_kinds", "approvers", "notify", "kinds"])
@pytest.mark.parametrize("items", [[], ["a", "b"], [r"\bship 🚀, now: x"]])
def test_a_list_is_read_as_a_local_runner_is_given_it(read, name, items):
    assert read(name, json.dumps(items)) == tuple(items)


def test_names_and_folders_need_no_brackets(read):
    assert read("approvers", "mona, octo ci[bot]") == ("mona", "octo", "ci[bot]")
    assert read("kinds", os.pathsep.join(["[a]", "{b}"])) == ("[a]", "{b}")


@pytest.mark.parametrize("text", ['{"openai": {"low": "m"}}', "{openai: {low: m}}", "openai: {low: m}"])
def test_a_mapping_is_yaml(read, text):
    assert read("models", text) == {"openai": {"low": "m"}}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("models", "{foo", "not valid YAML"),
        ("models", "foo", "dictionary"),
        ("hold_patterns", '["a", "b"', "not a regular expression"),
        ("hold_kinds", "[coder]", "write the names as"),
        ("approvers", '["mona", octo]', "write the names as"),
        ("max_parallel", "[]", "whole number"),
    ],
)
def test_a_bad_value_is_refused_with_its_variable(read, name, text, cause):
    with pytest.raises(BadInput, match=f"BRANCHRUN_{name.upper()}.*{cause}"):
        read(name, text)
