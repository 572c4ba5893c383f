"""Real git histories whose commits print a scripted cost, so that no bisection depends on a clock."""

from repositories import commit, costing, git, put

CAMPAIGN = """
name = "tiny"
machine = "ci"
build = "sh build.sh"
[measure]
warmup = 0
[metrics.latency]
pattern = 'ms=(\\S+)'
unit = "ms"
exact = true
[variants.new]
command = "sh cost.sh"
"""
BROKEN, CRASHES, HANGS = "broken", "exit 7\n", "sleep 600\n"


def files(cost):
    script = cost if isinstance(cost, str) else costing(cost)
    return {"cost.sh": script, "build.sh": "echo no rule >&2; exit 2" if cost == BROKEN else "true"}


def line(folder, costs):
    """A commit for each cost, and a campaign that git is told to overlook."""
    commits = [commit(folder, files(cost)) for cost in costs]
    put(folder, {"campaign.toml": CAMPAIGN, ".git/info/exclude": "campaign.toml\n"})
    return commits


def merge(folder, branch):
    git(folder, "checkout", "-q", "main")
    git(folder, "merge", "--no-ff", "-m", "Merge", branch)
    return git(folder, "rev-parse", "HEAD")
