"""The npm package and version of each agent. The runner installs these, and the tests run the same ones."""

PINS: dict[str, str] = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "opencode": "opencode-ai@1.19.5",
    "pi": "@earendil-works/pi-coding-agent@1.10.0",
    "gemini": "@google/gemini-cli@0.72.0",
    "openclaw": "openclaw@2026.9.6",
}
