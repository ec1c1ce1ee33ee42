"""A built-in agent's docstring, from its fields."""

from brlbench.contract.agent import Agent

_EXAMPLE = """Examples
--------
>>> agent = brlbench.agents.{name}({given})
>>> score = brlbench.evaluate(agent, test="{test}", horizon=5, episodes=60, tuning={{"pulls": 100}})"""


def with_parameters(cls: type[Agent]) -> str:
    """A field's `examples` go into the example, which plays `example_test` if the class has one.

    A class's own `example` takes the place of playing.
    """
    fields, test = cls.model_fields.items(), getattr(cls, "example_test", "GC")
    listed = [f"{key}{'' if f.is_required() else f' : default {f.default}'}\n    {f.description}" for key, f in fields]
    given = ", ".join(f"{key}={f.examples[0]!r}" for key, f in fields if f.examples)
    parameters = ["\n".join(["Parameters", "----------", *listed])] if listed else []
    template = _EXAMPLE.rpartition("\n")[0] + cls.example if hasattr(cls, "example") else _EXAMPLE
    return "\n\n".join([str(cls.__doc__), *parameters, template.format(name=cls.__name__, given=given, test=test)])
