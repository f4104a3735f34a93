"""Rules, ULP errors and the report as data. The judge does not know where outputs came from."""

from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.engine import judge
from refimpl.judge.measure import Block
from refimpl.judge.report import Explanation, Report
from refimpl.judge.rules import Rule, default_rule, get_rule, get_rules
from refimpl.judge.subject import Subject

__all__ = [
    "FIRST_FAILURE",
    "LAST_CHECKED",
    "Block",
    "Code",
    "Conditions",
    "Explanation",
    "Report",
    "Rule",
    "Subject",
    "default_rule",
    "get_rule",
    "get_rules",
    "judge",
]
