"""Evidence that llama-server can be cancelled and restarted: auditing it, and producing it."""

from benchseal.spark.auditing import AuditReport, RouteAudit, audit, audit_route, report_path, write_report
from benchseal.spark.checks import Finding
from benchseal.spark.drafting import Draft, draft_profile
from benchseal.spark.drilling import drill
from benchseal.spark.profile import Profile, load_profile

__all__ = [
    "AuditReport",
    "Draft",
    "Finding",
    "Profile",
    "RouteAudit",
    "audit",
    "audit_route",
    "draft_profile",
    "drill",
    "load_profile",
    "report_path",
    "write_report",
]
