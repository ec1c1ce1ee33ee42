"""Write what is derived from the models: docs/reference.md and the study's JSON Schema. Run by `make docs`."""

import inspect
import json
import re
from functools import cached_property
from pathlib import Path

import typer

import brlbench
from brlbench import cli, compiled, limits, plots, theory
from brlbench.contract.ranges import Range
from brlbench.problems.domains import DOMAINS, RELATIVE_PRIORS, built_in
from brlbench.report.results import Results
from brlbench.study.agent_types import BUILT_IN
from brlbench.study.model import SECTIONS, AgentEntry, Experiment
from brlbench.study.problem_kinds import KINDS

ROOT = Path(__file__).parents[1]
LIMITS = {
    "Bytes in a study": limits.STUDY_BYTES,
    "Values in a study, with YAML aliases expanded": limits.STUDY_VALUES,
    "Levels of nesting": limits.STUDY_NESTING,
    "Bytes in a file that a study names": limits.DATA_FILE_BYTES,
    "Characters in a name": limits.NAME_LENGTH,
    "Cells": limits.CELLS,
    "Candidates to tune among": limits.CANDIDATES,
    "States, with few successors each": limits.SPARSE_STATES,
    "Actions": limits.PAIRS,
    "States × actions × the most successors of a row": limits.SLOTS,
    "States, in a table with every next state in it": limits.STATES,
    "States × actions, in such a table": limits.PAIRS,
    "States × actions × states, in such a table": limits.TRANSITIONS,
    "Size of a count, reward or parameter": limits.MAGNITUDE,
    "Episodes a cell": limits.EPISODES,
    "Horizon": limits.HORIZON,
    "Discount, other than 1": limits.DISCOUNT,
    "Pulls": limits.PULLS,
    "Repeats": limits.REPEATS,
    "Pulls of a race": limits.RACE_PULLS,
    "Variables, numbers and operators in a formula": limits.FORMULA_LENGTH,
    "Simulations, trajectories or samples": limits.SIMULATIONS,
    "Depth or branching": limits.DEPTH,
    "Beliefs whose values `optimal` holds at once, by a count that errs high": limits.BELIEFS,
    "Hypotheses of a mixture": limits.HYPOTHESES,
    "Hypotheses × states × actions": limits.HYPOTHESIS_PAIRS,
    "For `optimal` on a mixture: beliefs × the greater of hypotheses and states": limits.MIXTURE_BELIEF_SIZE,
    "For `optimal` on a mixture: steps between beliefs": limits.MIXTURE_STEPS,
    "For `optimal` on a mixture: values of beliefs and states, over all steps": limits.MIXTURE_VALUES,
    "States × actions, for a learned value": limits.LEARNED_PAIRS,
    "Samples for a learned value": limits.SAMPLES,
    "Beam": limits.BEAM,
    "Lanes of `environments`": limits.LANES,
    "Bytes of memory for those lanes": limits.LANES_BYTES,
    "Bytes of memory for one episode of a built-in agent": limits.AGENT_BYTES,
}


def table(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def default(field):
    if field.is_required():
        return "required"
    return f"`{json.dumps(field.default)}`" if isinstance(field.default, int | float | str | list) else ""


def section(title, model):
    rows = [
        [f"`{field.alias or name}`", default(field), field.description] for name, field in model.model_fields.items()
    ]
    return [title, model.__doc__.partition("\n\n")[0], *([table(["Key", "Default", "Meaning"], rows)] if rows else [])]


def usage(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    return f"[{parameter.opts[0]}{'' if parameter.is_flag else ' ' + (parameter.metavar or parameter.name.upper())}]"


def commands():
    rows = []
    for name, command in typer.main.get_command(cli.app).commands.items():
        words = sorted(map(usage, command.params), key=lambda word: word.startswith("[-- "))  # Snakemake's come last
        options = [f"`{each.opts[0]}`: {each.help}" for each in command.params if each.opts[0].startswith("--")]
        rows.append([f"`{' '.join(['brlbench', name, *words])}`", "<br>".join([command.help, *options])])
    return table(["Command", "Does"], rows)


def signature(thing):
    """Without types, which the docstring gives in words. An agent's parameters are its fields."""
    if not (inspect.isroutine(thing) or inspect.isfunction(inspect.unwrap(thing)) or thing is brlbench.Distribution):
        return ""
    found = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for name, each in found.parameters.items() if name != "self"]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def entries(text):
    """A docstring's list of `name : type`, each with its indented description."""
    for head, *about in (entry.splitlines() for entry in re.split(r"\n(?=\S)", text.strip())):
        yield *head.partition(" : ")[::2], " ".join(map(str.strip, about))


def documented(name, thing):
    """All of its docstring but the examples."""
    summary, *rest = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(thing).partition("\n\n>>>")[0])
    parts = [f"**`{name}{signature(thing)}`**", summary]
    for title, text in zip(rest[::2], rest[1::2], strict=True):
        if title == "Returns":
            parts += [f"Returns: {kind.rstrip('.')}. {about}".strip() for kind, _, about in entries(text)]
        elif title != "Examples":
            rows = [[f"`{names}`", kind, about] for names, kind, about in entries(text.replace("|", r"\|"))]
            parts.append(table([title, "Type", "Meaning"], rows))
    return parts


def python():
    yield from ("## Python", "`help(NAME)` adds an example. [Work from Python](python.md) shows how these go together.")
    for module in (brlbench, plots, compiled, theory):
        yield f"### `{module.__name__}`"
        for name in sorted(module.__all__, key=lambda name: name[0].isupper()):
            yield from documented(f"{module.__name__.rpartition('.')[2]}.{name}", getattr(module, name))
    yield from ("### `Results`", inspect.getdoc(Results).partition("\n\n")[0])
    public = [each for each in inspect.getmembers(Results) if each[0][0] != "_" and "Not public" not in each[1].__doc__]
    frames = {name: each for name, each in public if isinstance(each, property | cached_property)}
    yield table(
        ["Attribute", "Holds"], [[f"`{name}`", " ".join(each.__doc__.split())] for name, each in frames.items()]
    )
    yield from (part for name, each in public if name not in frames for part in documented(f"results.{name}", each))


def reference():
    problems = [
        [f"`{name}`", built_in(name).states, built_in(name).actions, about] for name, (about, _) in DOMAINS.items()
    ]
    problems += [[f"`{name}`", "", "", about] for name, about in RELATIVE_PRIORS.items()]
    parts = [
        "# Reference",
        "Generated from the code by `make docs`. [Studies](studies.md) shows how these keys go together.",
        "[Commands](#commands) · [Keys of a study](#a-study-or-one-of-its-experiments) · [Agents](#agents) · "
        "[Distributions](#distributions) · [Python](#python) · [Limits](#limits)",
        "## Commands",
        "STUDY is a file, or a shipped study's name. NAME is a shipped study's name, or an archive.",
        commands(),
        "The shipped studies are in [config/studies](../config/studies).",
        *section("## A study, or one of its `experiments`", Experiment),
        *(part for name, model in SECTIONS.items() for part in section(f"### `{name}`", model)),
        *section("### An entry of `agents`", AgentEntry),
        *section("### A range under `tune`", Range),
        *(
            part
            for key, model in reversed(KINDS.items())
            for part in section(f"### An entry of `distributions` with `{key}`", model)
        ),
        "## Agents",
        *(
            part
            for name, cls in BUILT_IN.items()
            for part in section(f"### `{name}` (`brlbench.agents.{cls.__name__}`)", cls)
        ),
        "## Distributions",
        table(["Name", "States", "Actions", "What it is"], problems),
        *python(),
        "## Limits",
        table(["Past this, input is refused", "Limit"], [[what, f"{limit:,.16g}"] for what, limit in LIMITS.items()]),
    ]
    return "\n\n".join(parts) + "\n"


def schema():
    """For editors to complete keys. brlbench itself checks far more, and accepts other letter cases."""
    study = Experiment.model_json_schema()
    definitions, keys = study.pop("$defs"), study["properties"]
    for key in ("tests", "priors", "agents"):
        item = {"anyOf": [keys[key]["items"], {"type": "string"}]}
        keys[key] = {"description": keys[key]["description"], "anyOf": [item, {"type": "array", "items": item}]}
    del study["required"]  # an experiment may give them
    keys["experiments"] = {"type": "array", "items": {"$ref": "#"}}
    return json.dumps(study | {"title": "Study", "$defs": definitions}, indent=1, ensure_ascii=False) + "\n"


GENERATED = {ROOT / "docs/reference.md": reference, ROOT / "workflow/study.schema.json": schema}

if __name__ == "__main__":
    for path, build in GENERATED.items():
        path.write_text(build(), encoding="utf-8")
