"""The adapters of released schemas. They only open what users stored, and never change."""
