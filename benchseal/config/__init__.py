"""The campaign file: its keys, its placeholders and the commands that it stands for."""
