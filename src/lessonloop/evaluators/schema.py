"""Checks an output against a JSON Schema."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from lessonloop.core.cutting import cut
from lessonloop.core.errors import SetupError
from lessonloop.core.evaluation import Context
from lessonloop.core.replies import bare, json_in
from lessonloop.core.task import Task
from lessonloop.core.values import Json, JsonObject, to_json
from lessonloop.core.verdict import Verdict
from lessonloop.evaluators.arguments import for_task

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_MOST_SHOWN = 8


class JsonSchema:
    """The output is JSON of this shape. A `$ref` is never fetched."""

    needs_model = False

    def __init__(self, schema: JsonObject | bool | Callable[[Task], JsonObject]) -> None:
        self._source = schema
        self._validator = None if callable(schema) else _validator(schema)

    async def evaluate(self, task: Task, output: object, context: Context) -> Verdict:
        from referencing.exceptions import Unresolvable

        validator = self._validator or _validator(await for_task(self._source, task))
        value = to_json(output)
        if isinstance(value, str):
            try:
                value = to_json(json_in(value))
            except ValueError as error:
                if not (isinstance(validator.schema, dict) and validator.schema.get("type") == "string"):
                    return Verdict(False, feedback=str(error))
                value = bare(value)
        try:
            errors = list(itertools.islice(validator.iter_errors(value), _MOST_SHOWN))
        except Unresolvable as error:
            return Verdict(None, feedback=f"The schema refers to {error.ref}, which is not part of it.")
        if not errors:
            return Verdict(True)
        return Verdict(
            False, feedback="\n".join(["The output does not fit the schema.", *map(_line, errors)])
        )


def _validator(schema: Json) -> "Validator":
    import jsonschema
    import referencing

    if not isinstance(schema, dict | bool):
        raise SetupError(f"JsonSchema needs a schema as a dict, not {type(schema).__name__}.")
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema if isinstance(schema, dict) else {})
    except jsonschema.SchemaError as error:
        raise SetupError(
            f"JsonSchema: the schema is not valid at {error.json_path}: {error.message}"
        ) from error
    # Without a registry of its own, jsonschema downloads what a $ref names.
    return kind(schema, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER)


def _line(error: "ValidationError") -> str:
    keyword = str(error.validator)
    is_the_answer = keyword == "const" or (keyword == "enum" and len(to_json(error.validator_value)) == 1)
    return f"{error.json_path}: {'not the expected value' if is_the_answer else cut(error.message, 300)}"
