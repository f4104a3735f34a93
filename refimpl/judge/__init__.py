"""Rules, ULP errors and the report as data."""

from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.engine import judge
from refimpl.judge.measure import Block
from refimpl.judge.report import Explanation, Report
from refimpl.judge.rules import Rule, default_rule, get_rule, get_rules
from refimpl.judge.subject import Subject
from refimpl.judge.terms import Reference, Terms

__all__ = [
    "FIRST_FAILURE",
    "LAST_CHECKED",
    "Block",
    "Code",
    "Conditions",
    "Explanation",
    "Reference",
    "Report",
    "Rule",
    "Subject",
    "Terms",
    "default_rule",
    "get_rule",
    "get_rules",
    "judge",
]
