"""Formulas: parsed from infix, never evaluated by Python, and run as postfix programs."""

import ast
import warnings
from math import inf, isfinite, log, sqrt

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.errors import Error, suggestion
from brlbench.kernels.jit import inline

VARIABLES = ("Qmean", "Quniform", "Qself")  # their positions are their opcodes
_NUMBER, _ABS, _LOG, _SQRT, _NEGATE, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _MIN, _MAX = range(3, 14)
_UNARY = {"abs": _ABS, "log": _LOG, "sqrt": _SQRT}
_VARIADIC = {"min": _MIN, "max": _MAX}
_INFIX = {ast.Add: _ADD, ast.Sub: _SUBTRACT, ast.Mult: _MULTIPLY, ast.Div: _DIVIDE}
_TYPOGRAPHY = str.maketrans("−×÷", "-*/")

Program = list[tuple[int, float]]  # opcode, and the number if it pushes one


def parse(text: str) -> tuple[str, Program]:
    """A formula's standard spelling, and its program."""
    too_long = Error(f"the formula is past the limit of {limits.FORMULA_LENGTH} variables, numbers and operators")
    if len(text) > 20 * limits.FORMULA_LENGTH:
        raise too_long
    if "#" in text:
        raise Error("'#' has no meaning in a formula")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.translate(_TYPOGRAPHY).split()), mode="eval").body
        program = _postfix(tree)
    except (RecursionError, MemoryError):
        raise too_long from None
    except Error:
        raise
    except (SyntaxError, ValueError, OverflowError) as error:
        raise Error(f"cannot read the formula {text!r:.80}: {getattr(error, 'msg', error)}") from None
    if len(program) > limits.FORMULA_LENGTH:
        raise too_long
    return ast.unparse(tree), program


def _postfix(node: ast.expr) -> Program:
    """Also puts the names in the tree into their standard case."""
    match node:
        case ast.Name(name):
            for opcode, variable in enumerate(VARIABLES):
                if name.lower() == variable.lower():
                    node.id = variable
                    return [(opcode, 0)]
            raise Error(f"unknown variable '{name}'; {suggestion(name, VARIABLES)}")
        case ast.Constant(int() | float() as number) if not isinstance(number, bool) and isfinite(number):
            return [(_NUMBER, number)]
        case ast.UnaryOp(ast.UAdd(), operand):
            return [(_NUMBER, 0), *_postfix(operand), (_ADD, 0)]
        case ast.UnaryOp(ast.USub(), operand):
            return [*_postfix(operand), (_NEGATE, 0)]
        case ast.BinOp(left, operator, right) if type(operator) in _INFIX:
            return [*_postfix(left), *_postfix(right), (_INFIX[type(operator)], 0)]
        case ast.Call(ast.Name() as function, arguments, []):
            function.id = function.id.lower()
            return _call(function.id, [_postfix(argument) for argument in arguments])
        case ast.Tuple():
            raise Error("a comma belongs only in min and max: write decimals as 0.5")
    raise Error(f"cannot use {ast.unparse(node)!r:.80}: a formula has + - * /, abs, log, sqrt, min and max")


def _call(function: str, arguments: list[Program]) -> Program:
    if function in _UNARY:
        if len(arguments) != 1:
            raise Error(f"{function} takes one argument")
        return [*arguments[0], (_UNARY[function], 0)]
    if function in _VARIADIC:
        if len(arguments) < 2:
            raise Error(f"{function} takes two or more arguments")
        return arguments[0] + [step for other in arguments[1:] for step in (*other, (_VARIADIC[function], 0))]
    raise Error(f"unknown function '{function}'; {suggestion(function, _UNARY | _VARIADIC)}")


@inline
def _unary(opcode: int, a: float) -> float:
    if opcode == _ABS:
        return abs(a)
    if opcode == _NEGATE:
        return -a
    return log(a) if opcode == _LOG else sqrt(a)


@inline
def _binary(opcode: int, a: float, b: float) -> float:
    if opcode <= _SUBTRACT:
        return a + b if opcode == _ADD else a - b
    if opcode <= _DIVIDE:
        return a * b if opcode == _MULTIPLY else a / b
    return min(a, b) if opcode == _MIN else max(a, b)


@inline
def index(opcodes: Array, numbers: Array, variables: Array, u: int, stack: Array) -> float:
    """Run a program on `variables[:, u]`. An undefined result is −∞, which ranks below all others."""
    top, below = 0.0, 0
    for i in range(len(opcodes)):
        opcode = opcodes[i]
        if opcode <= _NUMBER:
            stack[np.uint64(below)] = top
            top, below = numbers[i] if opcode == _NUMBER else variables[opcode, u], below + 1
            continue
        if opcode <= _NEGATE:
            top = _unary(opcode, top)
        else:
            below -= 1
            top = _binary(opcode, stack[np.uint64(below)], top)
        if not isfinite(top):
            return -inf
    return top
