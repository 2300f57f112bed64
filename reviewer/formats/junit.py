"""Test results as JUnit XML, which CI systems display."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TextIO
from xml.etree import ElementTree

from evaldocket.rubrics.sanitize import sanitize

_NOT_XML = re.compile("[\ufffe\uffff]")


class TestCase(NamedTuple):
    group: str
    name: str
    failure: str  # Empty where it passed.
    detail: str


def write_junit(suite: str, cases: Sequence[TestCase], out: TextIO) -> None:
    counts = {"tests": str(len(cases)), "failures": str(sum(bool(case.failure) for case in cases)), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    parent = ElementTree.SubElement(root, "testsuite", counts, name=_text(suite))
    for case in cases:
        element = ElementTree.SubElement(parent, "testcase", classname=_text(case.group), name=_text(case.name))
        if case.failure:
            ElementTree.SubElement(element, "failure", message=_text(case.failure)).text = _text(case.detail)
    ElementTree.indent(root)
    out.write(f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n')


def _text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", sanitize(text))
