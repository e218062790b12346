"""Advice that fits the way in which branchrun was installed."""

import sys

import pytest

from runner.extras import how_to_add


@pytest.mark.parametrize(
    ("mark", "command"),
    [("pipx_metadata.json", "pipx inject branchrun mcp"), ("uv-receipt.toml", "--with mcp"), ("x", "pip install mcp")],
)
def test_an_optional_package_is_added_with_the_tool_that_installed_branchrun(tmp_path, monkeypatch, mark, command):
    (tmp_path / mark).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))

    assert f"`{command}`" in how_to_add("mcp")
