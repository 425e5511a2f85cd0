import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.cli.csv_output import print_csv_rows
from tasks.serving.csv_escaping import escape_formula, unescape_formula


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t1", "\r1", " =1", "\uff1d1", "'=1"])
def test_escape_formula_prefixes_a_formula(text):
    assert escape_formula(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "ann", "a=b", "'tis", "-5", "-0.25", "+1e-3"])
def test_escape_formula_keeps_other_text(text):
    assert escape_formula(text) == text


@given(st.text("'=+-@ \t\n1.a"))
def test_unescape_formula_inverts_escape_formula(text):
    assert unescape_formula(escape_formula(text)) == text


def test_print_csv_rows_escapes_only_text(capsys):
    print_csv_rows([["=1+1", -1, -0.5, None]])
    assert capsys.readouterr().out == "'=1+1,-1,-0.5,\n"
