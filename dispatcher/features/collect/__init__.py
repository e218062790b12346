"""Writing what jobs have done into the Markdown files that a parent agent reads as its memory."""
