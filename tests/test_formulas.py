import pytest
from pydantic import ValidationError

from brlbench.agents import Formula
from brlbench.agents.formula.space import formula_space


def test_spaces_have_the_published_sizes():
    assert [len(formula_space(length)) for length in (2, 3, 4)] == [12, 43, 226]
    assert len(formula_space(5)) == pytest.approx(1210, rel=0.01)
    assert len(formula_space(6)) == pytest.approx(7400, rel=0.01)


def test_spellings_of_one_formula_are_one_agent():
    assert Formula(formula=" QMEAN−2×SQRT( (qself) )") == Formula(formula="Qmean - 2 * sqrt(Qself)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Qmaen", "did you mean 'Qmean'"),
        ("__import__('os').system('true')", "cannot use"),
        ("exp(Qmean)", "unknown function"),
        ("Qmean ** 2", "cannot use"),
        ("0,5 * Qmean", "comma"),
        ("min(Qmean)", "two or more"),
        ("Qmean +", "cannot read"),
        ("-" * 3000 + "Qmean", "limit"),
    ],
)
def test_bad_formulas_say_why(text, message):
    with pytest.raises(ValidationError, match=message):
        Formula(formula=text)
