"""The result of a combined run for people: its view, and that as a page, as Markdown and in the terminal."""
