"""Warnings about inputs that changed, or could not be frozen."""

MESSAGES = {
    "input-rewritten.same-content": "{files} was rewritten during {phase}, and ended with the same content. "
    "If it differed in between, some trials measured something else: run again without touching it.",
    "not-observed": "What the commands use could not all be observed ({causes}). So a module, library or "
    "file of theirs could change unnoticed, and no other run counts as having the same inputs. List what "
    "matters in `inputs`.",
    "input-rewritten.pilot": "{files} changed during the pilot, and is frozen as it was at the end. The "
    "pilot may have tuned something else: run again without touching it.",
    "not-frozen": "The commands read {files}, which changed during the pilot and so is not frozen. If it is "
    'an input, run again without touching it. If not, add it to `inputs` behind a "!".',
    "input-changed": "Since the pilot, {changes}. Such things change for harmless reasons, so the run went "
    "on, and it may have measured something else than was planned. To freeze a file, list it in `inputs`; "
    "to freeze a variable, set it in `env`.",
    "input-unchecked": "The pilot used {files}, which could not be found after the run moved. Whatever was "
    "used instead is not known to be the same. Keep such files in the campaign's folder, or at the same "
    "path on every machine.",
}
