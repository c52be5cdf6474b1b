"""Implements `lite-run doctor`."""

from lite.tools.doctor import examine, versions
from lite_cli.options import Options
from lite_cli.reports import Report


def main(options: Options) -> int:
    report, findings = Report(options.json), examine(options.device)
    installed = versions()
    report.line(", ".join(f"{name} {version}" for name, version in installed.items()))
    for finding in findings:
        report.line(f"\n{finding.device}: {'cannot work' if finding.problem else 'works'}")
        report.table([["", name, fact or "not found"] for name, fact in finding.facts.items()])
        if finding.problem:
            report.line(f"  {finding.problem}")
    report.finish({"versions": installed, "devices": [finding._asdict() for finding in findings]})
    return int(findings[0].problem is not None)
