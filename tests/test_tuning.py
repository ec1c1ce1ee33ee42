"""Ranges, races, and what a search says of its own pick."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import brlbench
from brlbench import plots
from brlbench.agents import BOLT, OPPS, EGreedy
from brlbench.contract.agent import parameters_of
from brlbench.engine.procedure import Procedure, Tuning
from brlbench.engine.setting import Setting
from brlbench.protocol import Protocol
from brlbench.report.caveats import caveats
from brlbench.storage.records import SearchRecord
from brlbench.tuning.doubts import doubts
from brlbench.tuning.search import Search
from brlbench.tuning.space import space_of
from brlbench.tuning.tally import Tally

GC = brlbench.distribution("GC")
LEVER = brlbench.Distribution(np.ones((1, 2, 1)), [[0, 1]])


class Peak(brlbench.Agent):
    """Pulls the paying lever most often at rate = 0.1 and size = 7."""

    rate: float = 1
    size: int = 1
    word: str = ""

    def start(self, prior, discount, rng):
        return _Lever(np.exp(-(np.log10(self.rate / 0.1) ** 2) - ((self.size - 7) / 5) ** 2), rng)


class _Lever:
    def __init__(self, chance, rng):
        self.act, self.observe = lambda state: int(rng.random() < chance), lambda *step: None


def between(low, high, **keys):
    return {"tune": {"low": low, "high": high, **keys}}


@pytest.mark.filterwarnings("ignore:the search")
def test_a_race_finds_a_peak_in_two_ranges():
    agent = Peak(rate=between(0.001, 10, log=True), size=between(1, 20))
    assert Peak(**parameters_of(agent)) == agent
    found = brlbench.evaluate(agent, test=LEVER, horizon=20, episodes=60).agent
    assert 0.05 < found.rate < 0.2
    assert found.size in (6, 7, 8)


def test_points_fill_a_range_with_its_ends_and_more_finely_with_more_pulls():
    space = space_of(BOLT(eta=between(0.01, 100, log=True)))
    assert [choice["eta"] for choice in space.choices()] == pytest.approx(np.geomspace(0.01, 100, 33), rel=0.003)
    assert len(space.choices(100_000)) == 513
    mixed = space_of(Peak(size=between(2, 4), word={"tune": ["a", "b"]})).choices()
    assert mixed == [{"word": word, "size": size} for word in "ab" for size in (2, 3, 4)]
    assert space_of(OPPS(max_length=between(1, 2))).choices() == space_of(OPPS(max_length=2)).choices()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"rate": between(2, 1)}, "less than `high`"),
        ({"rate": between(0, 1, log=True)}, "more than 0"),
        ({"rate": {"tune": {"low": 1}}}, "'high' is missing"),
        ({"rate": {"tune": {"low": 1, "hihg": 2}}}, "did you mean 'high'"),
        ({"size": between(1, 2.5)}, "integer"),
        ({"word": between(1, 2)}, "string"),
    ],
)
def test_bad_ranges_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        Peak(**parameters)


@pytest.mark.parametrize("method", ["race", "halving", "ucb1"])
def test_intervals_are_those_of_the_pulls_and_survive_storage(method):
    search = Search(
        EGreedy(epsilon={"tune": [0, 1]}), Setting(GC, GC, 1, Protocol(0.95, 60)), Tuning(pulls=600, search=method)
    )
    tally = SearchRecord.from_arrays(SearchRecord(search.choices, search.run(), True).to_arrays()).tally
    pulled, _ = search.pull(0, range(tally.pulls[0]), "ucb1 0" if method == "ucb1" else method)
    if method == "race":
        design = np.column_stack([np.ones(len(pulled)), pulled[:, 1:]])
        pulled = pulled[:, 0] - design @ np.linalg.lstsq(design, pulled[:, 0])[0]
    plain = 2 * pulled.std(ddof=1) / np.sqrt(len(pulled))
    assert tally.half_width(0) == pytest.approx(plain, rel=0.15 if method == "race" else 1e-9)


def test_a_lead_is_paired_on_the_pulls_that_both_made():
    luck, tally = np.random.default_rng(0).normal(size=(100, 1)), Tally.blank(2)
    tally.add(0, luck + 1)
    tally.add(1, luck[:50])
    assert tally.lead(0, 1) == pytest.approx((1, 0))


def test_evaluate_warns_only_of_a_doubtful_search(recwarn):
    brlbench.evaluate(Peak(size={"tune": [1, 7]}, rate=0.1), test=LEVER, horizon=20, episodes=60, tuning={"pulls": 200})
    assert not recwarn.list
    with pytest.warns(UserWarning, match="could not tell its choice"):
        brlbench.evaluate(EGreedy(epsilon={"tune": [0, 0.001]}), test="GC", episodes=60, tuning={"pulls": 100})


def test_a_study_races_as_evaluate_does_and_reports_its_doubts(archive_of):
    text = "{tests: GC, episodes: 60, agents: [{type: egreedy, epsilon: {tune: {low: 0.5, high: 1}}}]}"
    results = brlbench.load(archive_of(text))
    [cell] = results.plan.cells
    assert cell.offline.tuning == {"pulls": 5000, "search": "race"}
    with pytest.warns(UserWarning) as caught:
        score = brlbench.evaluate(EGreedy(epsilon=between(0.5, 1)), test="GC", episodes=60)
    assert any("at the edge" in str(warning.message) for warning in caught)
    assert results.agent(cell.id) == score.agent
    assert "at the edge of its range (0.5 to 1)" in " ".join(caveats(results))
    table = results.candidates(cell.id)
    assert table["behind"].iloc[-1] > table["behind_half_width"].iloc[-1] > 0
    plots.tuning(results, ax := Figure().subplots(), cell=cell.id)
    assert sorted(ax.collections[0].get_offsets()[:, 1]) == pytest.approx(sorted(-table["behind"].fillna(0)))


def halving_of(agent):
    return Search(agent, Procedure(horizon=30).setting(*[brlbench.distribution("GC")] * 2), Tuning(pulls=800))


def test_halving_pairs_its_gaps_and_chooses_as_its_sums_would():
    search = halving_of(EGreedy(epsilon={"tune": [0, 0.3, 0.6, 1]}))
    tally = search.run()
    first, *_, last = map(int, tally.ranking())
    assert tally.pulls[last] < tally.pulls[first]
    best, worst = (search.pull(each, range(tally.pulls[last]), "halving")[0] for each in (first, last))
    assert tally.lead(first, last) == pytest.approx(((best - worst).mean(), 2 * (best - worst).std(ddof=1) / 10))
    assert tally.total[last] == pytest.approx(worst.sum())


def test_halving_that_began_without_keeping_its_pulls_goes_on_without():
    search, tally = halving_of(EGreedy(epsilon={"tune": [0, 0.3, 0.6, 1]})), Tally.blank(4)
    tally.add(0, search.pull(0, range(100), "halving")[0])
    list(search.steps(tally, lambda tasks: (search.pull(*task) for task in tasks)))
    assert not tally.kept and np.array_equal(tally.total, search.run().total)


@pytest.mark.parametrize(
    ("low", "high", "chosen", "cls", "warns"),
    [(0, 1, 0, None, False), (0, 1, 1, EGreedy, False), (0, 0.5, 0.5, EGreedy, True), (0.1, 1, 0.1, EGreedy, True)],
)
def test_no_better_value_lies_beyond_a_parameters_own_limit(low, high, chosen, cls, warns):
    tally, parameters = Tally.blank(1), {"epsilon": between(float(low), float(high))}
    assert any("lie beyond" in doubt for doubt in doubts(parameters, [{"epsilon": chosen}], tally, cls)) == warns
