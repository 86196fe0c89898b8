"""Splits test code into tests that pass or fail one by one, and makes asserts say what they got."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Statement:
    source: str
    label: str
    is_test: bool  # otherwise set-up


@dataclass(frozen=True)
class Suite:
    statements: tuple[Statement, ...]

    @property
    def size(self) -> int:
        return sum(statement.is_test for statement in self.statements)


def read_suite(source: str, *, model_written: bool = False) -> Suite:
    """Raises ValueError if `source` does not compile or holds no test.

    Models add their own solution to their tests, and import from modules they made up. Both are
    dropped, or the tests would not reach the code. So are asserts that cannot fail.
    """
    try:
        compile(source, "tests", "exec", dont_inherit=True)
        body = [inner for node in ast.parse(source).body for inner in _out_of_main(node)]
        if model_written:
            body = [node for node in body if _is_about_the_code(node)]
        suite = Suite(tuple(_statements(body)))
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno} is not valid Python: {error.msg}") from error
    except (RecursionError, MemoryError) as error:
        raise ValueError("they are nested too deep") from error
    if not suite.size:
        raise ValueError("there is no assert to run, at the top level or in a test_ function")
    return suite


def _out_of_main(node: ast.stmt) -> list[ast.stmt]:
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        return [inner for inner in node.body if ".main(" not in ast.unparse(inner)]
    return [node]


def _holds(node: ast.AST, kind: type[ast.AST]) -> bool:
    return any(isinstance(inner, kind) for inner in ast.walk(node))


def _calls(node: ast.AST, names: set[str]) -> bool:
    return any(isinstance(call, ast.Call) and ast.unparse(call.func) in names for call in ast.walk(node))


def _is_about_the_code(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import | ast.ImportFrom):
        modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
        return all(module.partition(".")[0] in sys.stdlib_module_names for module in modules)
    if isinstance(node, _Function):
        return node.name.startswith(("test", "check")) and _holds(node, ast.Assert)
    if isinstance(node, ast.ClassDef):
        return node.name.startswith("Test")
    return not isinstance(node, ast.Assert) or _holds(node.test, ast.Name)


def _statements(body: list[ast.stmt]) -> Iterator[Statement]:
    functions = [node for node in body if isinstance(node, _Function)]
    asserting = {node.name for node in functions if _holds(node, ast.Assert)}
    running = [node for node in body if not isinstance(node, _Function | ast.ClassDef)]
    last: list[Statement] = []
    for node in body:
        label = ast.unparse(node).partition("\n")[0]
        is_test = False
        if isinstance(node, ast.ClassDef):
            methods = [m.name for m in node.body if isinstance(m, _Function) and m.name.startswith("test")]
            last += [Statement(f"__method__({node.name}, {name!r})", name, True) for name in methods]
        elif not isinstance(node, _Function):
            is_test = _holds(node, ast.Assert) or _calls(node, asserting)
        elif node.name.startswith("test") and not any(_calls(other, {node.name}) for other in running):
            if len(node.args.args) > len(node.args.defaults):
                raise ValueError(f"{node.name} takes arguments, and fixtures are not supported")
            last.append(Statement(f"__function__({node.name})", node.name, True))
        yield Statement(ast.unparse(_Explain().visit(node)), label, is_test)
    yield from last


class _Explain(ast.NodeTransformer):
    """`assert f(1) == 2` becomes `assert __got__(f(1)) == 2, __failed__("assert f(1) == 2")`."""

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        test = node.test
        words: list[ast.expr] = [ast.Constant(f"assert {ast.unparse(test)}")]
        if isinstance(test, ast.Compare) and _actual_is_on_the_right(test):
            test.comparators[0] = _call("__got__", test.comparators[0])
        elif isinstance(test, ast.Compare):
            test.left = _call("__got__", test.left)
        elif isinstance(test, ast.UnaryOp):
            test.operand = _call("__got__", test.operand)
        elif isinstance(test, ast.Call) and test.args and ast.unparse(test.func).endswith("isclose"):
            test.args[0] = _call("__got__", test.args[0])
        else:
            test = _call("__got__", test)
        return ast.Assert(test, _call("__failed__", *words, *([node.msg] if node.msg else [])))


def _actual_is_on_the_right(test: ast.Compare) -> bool:
    right = test.comparators[0]
    return not _holds(test.left, ast.Name) or (_holds(right, ast.Call) and isinstance(test.left, ast.Name))


def _call(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])
