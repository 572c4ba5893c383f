"""The wording of verdicts, reasons, warnings and advice."""
