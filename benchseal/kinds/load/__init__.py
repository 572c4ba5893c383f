"""A streamed load on an OpenAI-compatible server: what is asked, the client, and what its records mean."""
