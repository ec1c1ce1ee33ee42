"""The tables of `optimum`. A proven ceiling and an estimate never share a column."""

from brlbench.report.data.brackets import ESTIMATE, EXACT, FLOOR, PROVEN, Bracket, Brackets
from brlbench.report.tables.content import METHOD, TEST, Table
from brlbench.report.text import MISSING, estimate

_HEADINGS = {FLOOR: "Floor", EXACT: "Exact", ESTIMATE: "Estimated ceiling", PROVEN: "Proven ceiling"}
_NOTES = {
    FLOOR: "Floor: the best score attained, by one of the study's agents or by one that brlbench adds for the purpose.",
    ESTIMATE: "Estimated ceiling: from a search that pruned. It is not a bound, and a wider beam may raise it.",
    PROVEN: "Proven ceiling: no agent can score more, up to its interval.",
}


def optimum_tables(brackets: Brackets) -> list[Table]:
    """The main one comes first."""
    several = len({experiment for experiment, _ in brackets}) > 1
    named = {
        f"{experiment}: {test}" if several and experiment != test else test: bracket
        for (experiment, test), bracket in brackets.items()
        if bracket.limits
    }
    return [table for table in (_brackets(named), _beams(named), _methods(named)) if len(table)]


def _brackets(named: dict[str, Bracket]) -> Table:
    kinds = [kind for kind in _HEADINGS if any(kind in bracket.limits for bracket in named.values())]
    columns = {TEST: list(named), "Random play": [estimate(*bracket.random) for bracket in named.values()]}
    columns |= {_HEADINGS[kind]: [str(each.limits.get(kind, MISSING)) for each in named.values()] for kind in kinds}
    about = "The best mean score of an agent that knows the test distribution but not the MDP, with 95% intervals."
    notes = [_NOTES[kind] for kind in kinds if kind in _NOTES]
    return Table(["optimum"], "The Bayes-optimal score", about, columns, notes)


def _beams(named: dict[str, Bracket]) -> Table:
    pruned = {name: bracket.by_beam for name, bracket in named.items() if bracket.by_beam}
    columns = {TEST: list(pruned)} | {
        f"Beam {beam:,}": [estimate(*found[beam]) if beam in found else MISSING for found in pruned.values()]
        for beam in sorted({beam for found in pruned.values() for beam in found})
    }
    about = "All beams searched the same scenarios. Where the figure still rises, so would a wider `beam` raise it."
    return Table(["optimum-beams"], "The estimated ceiling, by beam", about, columns)


def _methods(named: dict[str, Bracket]) -> Table:
    rows = [(name, limit) for name, bracket in named.items() for limit in bracket.limits.values()]
    columns = {
        TEST: [name for name, _ in rows],
        "Value": [str(limit) for _, limit in rows],
        METHOD: [f"{_HEADINGS[limit.kind]}: {limit.method}" for _, limit in rows],
    }
    return Table(["optimum-methods"], "How each figure was found", "These are the rows of optimum.csv.", columns)
