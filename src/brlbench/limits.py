"""Sizes past which input is refused. docs/reference.md lists them."""

from brlbench.errors import Error

STUDY_BYTES = 250_000
STUDY_VALUES = 200_000  # with YAML aliases expanded
STUDY_NESTING = 20
DATA_FILE_BYTES = 300_000_000
CELLS = 20_000
CANDIDATES = 20_000
NAME_LENGTH = 200
SPARSE_STATES = 60_000
SLOTS = 16_000_000  # states × actions × the most successors of a row
STATES = 2_000  # this and the next two are for tables that are written out in full
PAIRS = 20_000  # states × actions
TRANSITIONS = 16_000_000  # states × actions × states
MAGNITUDE = 1e15  # of a count, a reward or a parameter
EPISODES = 100_000_000
HORIZON = 10_000_000
DISCOUNT = 0.99999  # closer to 1, rounding swamps the differences between actions
REPEATS = 100
PULLS = 1_000_000_000
RACE_PULLS = 5_000_000  # a race keeps every pull
FORMULA_LENGTH = 200  # variables, numbers and operators
SIMULATIONS = 10_000_000
DEPTH = 10_000
HYPOTHESES = 50_000
HYPOTHESIS_PAIRS = 20_000_000  # hypotheses × states × actions
MIXTURE_BELIEF_SIZE = 12_000_000  # beliefs that `optimal` meets × the more of a mixture's hypotheses and states
MIXTURE_STEPS = 20_000_000  # from one of those beliefs and states to another
MIXTURE_VALUES = 150_000_000  # of those beliefs and states, over all steps
BELIEFS = 20_000_000  # that `optimal` could meet
SAMPLES = 10_000_000_000  # that a learned value is trained on
LEARNED_PAIRS = 256  # states × actions, for a learned value
BEAM = 100_000
LANES = 10_000_000  # of `environments`
LANES_BYTES = 8_000_000_000
AGENT_BYTES = 1_500_000_000


def check_shape(states: int, actions: int) -> None:
    if states > STATES or states * actions > PAIRS or states * actions * states > TRANSITIONS:
        raise Error(
            f"{states:,} states and {actions:,} actions are past the limit of "
            f"{STATES:,} states, {PAIRS:,} state-action pairs and {TRANSITIONS:,} transitions"
            " for a table with every next state in it"
        )


def check_sparse_shape(states: int, actions: int, successors: int = 1) -> None:
    if states > SPARSE_STATES or actions > PAIRS or states * actions * successors > SLOTS:
        raise Error(
            f"{states:,} states and {actions:,} actions, with up to {successors:,} successors, are past the limit of "
            f"{SPARSE_STATES:,} states, {PAIRS:,} actions and {SLOTS:,} states × actions × successors"
        )
