"""Errors that advise a flag, a key or a command."""

MESSAGES = {
    "joined": "{parts}",
    "budget-too-small": "The budget cannot settle this: {cost}, and a measurement has {limit:duration}. "
    "Raise {@budget}, or measure fewer cases or blocks.",
    "program-replaced": "{name} was replaced during {phase}, so a trial may not have run its layout. Leave "
    "it alone while the run lasts. If a command or a hook does that, {@layouts.off}.",
    "phase-running": "Wait for it to end.",
    "phase-complete": "Start a new run with {@follows}.",
    "attempted-once": "Look into it, then: {@retry}",
    "over-budget": "To go on: {@retry.with-budget} (or more, for the later phases)",
    "over-budget.new-run": "To go on: raise budget.total by {seconds} or more",
    "inputs-changed": "What the run depends on changed {when}:{listing}\nRestore it and go on, or start a "
    "new run with {@follows}.{way_out}",
    "inputs-changed.unasked": ' The pilot read {file}; if that is no input, add "!{file}" to `inputs` first.',
    "folder-moved": "The campaign's folder {folder} was moved or removed. Put it back, "
    "{@folder-moved.advice}",
    "folder-moved.advice": {
        "terminal": "or retry with --campaign FILE.",
        "form": "or resume it with its new path in file.",
    },
    "not-recorded.moved": "{phase} could not be recorded, because {folder} was moved or removed. If it was "
    "moved, go to its project's new folder, then: {@resume}",
    "not-recorded.no-room": "{phase} could not be recorded: {cause}. What was written is kept. Make room, "
    "then: {@resume}",
    "nothing-to-retry": "No phase of run {run_id} has failed. To run {phase}: {@resume}",
    "secret-not-stored": "The value of {name} is a secret, so it was not stored. {@secret-not-stored.advice}",
    "secret-not-stored.advice": {
        "terminal": "Pass --set {name}=… again.",
        "form": "Give {name} again in set.",
    },
    "campaign-file-missing": "Run {run_id} needs its campaign file, and {file} is not there. "
    "{@campaign-file}",
    "other-campaign": "{file} is the campaign {found!r}, and the run is of {expected!r}. {@campaign-file}",
    "earlier-rules": "Run {run_id} was begun by benchseal {version}, and this release does not measure in "
    "that one's format or by its rules. What it has is kept. {@earlier-rules.advice}",
    "earlier-rules.advice": {
        "terminal": "To go on in a new run: {command}",
        "form": "To go on, start a new run with {@follows}, or in a terminal: {command}",
    },
    "not-sealed": "Run {run_id} is not sealed, so nobody could verify an archive of it. Wait for it to end, "
    "or if it was killed: {@resume}",
    "not-a-run": {
        "terminal": "{given} is not a run. Give s3://bucket/prefix/NAME/RUN_ID, or use --store.",
        "form": "{given} is not a run. Give s3://bucket/prefix/NAME/RUN_ID, or give an id and the store.",
    },
    "no-such-run": "There is no run at {given}.{@no-such-run.advice}",
    "no-such-run.advice": {
        "terminal": " `benchseal list --store {store}` shows the runs.",
        "form": "",
    },
    "empty-store": "{given} is not a run's folder, and {store} holds no runs. {@store}.",
    "empty-store.history": "it holds no runs. {@store}",
    "no-campaigns": "A night needs at least one campaign file. {@no-campaigns.advice}",
    "no-campaigns.advice": {
        "terminal": "Name them: benchseal nightly FILE…",
        "form": "Name them in campaigns.",
    },
    "monitor-cannot-write": "The monitor cannot write in {folder}: {cause}. Choose another folder with "
    "{@monitor-cannot-write.advice} or RESOURCE_MONITOR_DATA_ROOT.",
    "monitor-cannot-write.advice": {
        "terminal": "--root",
        "form": "root",
    },
    "no-gpu-to-monitor": {
        "terminal": "{cause} Check `nvidia-smi`, or use the host backend (--backend host).",
        "form": "{cause} Check `nvidia-smi`, or use the host backend.",
    },
    "journal-damaged": "{source} is damaged. {@fresh}",
    "nothing-to-bisect": {
        "terminal": "Give either the command to time, or a campaign file with --campaign.",
        "form": "Give either the command to time, or a campaign file.",
    },
    "several-variants": {
        "terminal": "One variant is measured at a time. Name it with --variant: {variants}.",
        "form": "One variant is measured at a time. Name it in variant: {variants}.",
    },
    "output-is-evidence": {
        "terminal": "{path} is part of the evidence. Give --output another name.",
        "form": "{path} is part of the evidence. Set output to another name.",
    },
    "output-not-writable": "The audit {status}, but {path} cannot be written ({cause}), so any report there "
    "is an old one. {@output-not-writable.advice} that you can write.",
    "output-not-writable.advice": {
        "terminal": "Give --output a path",
        "form": "Set output to a path",
    },
    "drill-folder-is-file": {
        "terminal": "{folder} is not a folder. Give --evidence-dir a folder, new or existing.",
        "form": "{folder} is not a folder. Set evidence_dir to a folder, new or existing.",
    },
    "no-llama-server": "{server} is not a program here or on PATH. {@no-llama-server.advice} path.",
    "no-llama-server.advice": {
        "terminal": "Give --server llama-server's",
        "form": "Set server to llama-server's",
    },
    "override-without-value": "{@set} takes NAME=VALUE, and {given!r} has no '='.",
    "override-unknown": "{@set} {name}: not in [vars]; {suggestion}",
    "override-not-text": "{@set} {name}: the value is not text; pass it as UTF-8",
    "same-device": "The campaign wants its replicates on different devices, and {cause}. Set "
    "CUDA_VISIBLE_DEVICES to another device, or go to another machine, then: {@resume}",
    "drill-folder-in-use": {
        "terminal": "{folder} already holds {files}. Choose another folder, or add --overwrite.",
        "form": "{folder} already holds {files}. Choose another folder, or switch overwrite on.",
    },
    "not-uploaded": "{cause} {phase} is kept in {folder}. Later: benchseal upload {location}",
    "superseded": "This attempt outlived its limit and was given up for dead, so its result is not "
    "recorded. `benchseal show` has the run's present state.",
    "no-prune-rule": "prune needs a rule. Give --keep-last RUNS, --keep-days DAYS, or both.",
    "profile-exists": "{path} already exists. Give --output a new name, or delete that file.",
    "worktree-is-no-commit": "{worktree} is no commit, so there is no history to search. Commit the "
    "changes, or measure them with: benchseal compare --rev HEAD --rev {worktree} …",
    "no-monitor-started": "No monitor was started in {folder}: it has no {file}. Run `benchseal monitor "
    "start` first, or give the --root that it had.",
    "repo-is-no-folder": "{folder} is not a folder. Give --repo your copy of the project.",
    "folder-not-empty": "{folder} is not an empty folder. Name a new one with --folder.",
    "folder-name-unsafe": "{folder} has characters that a command would misread. Choose a plainer --folder",
    "output-inside-run": "{path} is inside the run {run_id}, and a file written there would break its seal. "
    "Choose another place with --output.",
    "secret-in-sealed-files": "Run {run_id} was not exported, because sealed files cannot be "
    "masked:{listing}\nKeep the secret out of them, and run again. If it is no secret, add --not-secret "
    "with the name of each file, or of the variable or flag.",
    "samples-are-no-times": "hyperfine's format holds times, and this harness's samples have no unit of "
    "time. Use --format csv, or set harness.samples.unit to s, ms, us or ns.",
}
