"""One measurement as JSON, Markdown or HTML."""
