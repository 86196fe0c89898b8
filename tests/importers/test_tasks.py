import csv
import gzip
import io
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lessonloop.core.case import Case
from lessonloop.core.errors import SetupError
from lessonloop.core.task import Task
from lessonloop.importers import read_tasks, tables

CASES = [Case(Task("Café, or tea?", key="a"), "no"), Case(Task("Two\nlines", key="b"), "010")]
ITEMS = [
    {"ID": case.task.key, "Question": case.task.text, "Answer": case.expected, "gold": 1} for case in CASES
]
FILES = {
    "commas.csv": 'id,question,answer,gold\na,"Café, or tea?",no,x\n\n,,,\nb,"Two\nlines",010,y\n',
    "title.csv": 'Task\n\n ID ;QUESTION;Answer;\na;Café, or tea?;no;\nb;"Two\nlines";010;\n',
    "hint.csv": 'sep=|\nkey|text|expected\na|Café, or tea?|no\nkey|text|expected\nb|"Two\nlines"|010',
    "tabs.tsv": 'Tasks, March\nkey\tprompt\texpected\na\tCafé, or tea?\tno\nb\t"Two\nlines"\t010\n',
    "lines.jsonl": "# Tasks\n" + "\n\n".join(map(json.dumps, ITEMS)),
    "array.json": json.dumps(ITEMS, indent=2),
    "wrapped": json.dumps({"tasks": ITEMS}),
    "list.yaml": "- {id: a, task: 'Café, or tea?', answer: no}\n- id: b\n  task: |-\n    Two\n    lines\n"
    "  answer: 010\n",
    "wrapped-yaml": yaml.safe_dump({"tasks": ITEMS}),
    "documents.yml": yaml.safe_dump_all(ITEMS),
}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def read(name, content, **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_tasks(name, **options)


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_cases_however_it_was_saved(name):
    text = FILES[name]
    assert read(name, text) == CASES
    assert read(name, f"```text\n{text}\n```\n") == CASES
    assert read(name, text.replace("\n", "\r\n").encode("utf-8-sig")) == CASES
    assert read(name, text.encode("utf-16")) == CASES
    assert read(f"{name}.gz", gzip.compress(text.encode())) == CASES


def test_yaml_keeps_text_as_typed_and_merges_shared_fields():
    text = "- &a {key: 1.10, text: 12:30, check: true, data: [no, 010, 2024-01-02, 1.50, True, ~, '1']}\n"
    first, second = read("t.yaml", text + "- {<<: *a, key: 1.1}")
    assert first == Case(
        Task("12:30", ["no", "010", "2024-01-02", 1.5, True, None, "1"], "1.10"), None, "true"
    )
    assert second.task == Task("12:30", first.task.data, "1.1")


def test_nan_is_a_missing_answer():
    assert read("t.jsonl", '{"text": "a", "answer": NaN}') == [Case(Task("a"))]


def test_a_data_cell_may_hold_json():
    cases = read("t.csv", 'text,data\na,"{""n"": 1}"\nb,[urgent] call\nc,\n')
    assert [case.task.data for case in cases] == [{"n": 1}, "[urgent] call", None]


def test_columns_can_be_chosen_and_the_answer_never_reaches_the_task():
    text = "prompt,input,answer,data\np,i,a,gold\n"
    assert read("t.csv", text, text_column="Input", expected_column="data") == [Case(Task("i"), "gold")]
    with pytest.raises(SetupError, match="no column named label"):
        read("t.csv", text, text_column="input", expected_column="label")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", 'key,text\na,"x\ny"\na,z', "line 4: the key 'a' is also on line 2"),
        ("t.csv", "text\nx\nx", "line 3: this task is also on line 2"),
        ("t.csv", "Title\nprompt,input\na,b", 'line 2: "input" .line 2. and "prompt"'),
        ("t.csv", "text,Text\na,b", 'line 2: column "text" appears twice'),
        ("t.csv", "text,answer\nOne, two,3", "line 2: there are more cells than headings"),
        ("t.csv", 'text\na\n"b\nc', "line 3: a quoted cell"),
        ("t.csv", "text,answer\n,3", 'line 2: column "text" is empty'),
        ("t.csv", "text,data\na,{n: 1}", "line 2: .* not valid JSON"),
        ("t.csv", "title,body\na,b", "line 1: there is no header"),
        ("t.csv", b"text\ncaf\xe9", "line 2: byte 0xE9"),
        ("t.csv", "text\n", "holds no tasks"),
        ("t.csv", gzip.compress(b"text\na")[:-6], "cut short"),
        ("t.jsonl", '{"text": "a"}\n\n{"prompt": "b"}', '"text" .line 1. and "prompt" .line 3.'),
        ("t.jsonl", '{"text": "a"}\n{"text": "b', "line 2: this item is not valid JSON"),
        ("t.jsonl", '{"text": "a", "text": "b"}', "line 1: the field 'text' appears twice"),
        ("t.json", '[\n{"text": "a"},\n{"text": [1]}]', 'line 3: column "text" must be text'),
        ("t.json", "[" * 100_000, "nested more than 50 deep"),
        ("t.json", "[" * 60 + "]" * 60, "nested more than 50 deep"),
        ("t.yaml", "[" * 100_000, "nest"),
        ("t.yaml", "[" * 60 + "]" * 60, "nested more than 50 deep"),
        ("t.yaml", BOMB, "aliases expand"),
        ("t.yaml", "- &a [*a]", "names no finished value"),
        ("t.yaml", "- text: a\n  text: b", "line 2: the field 'text' appears twice"),
        ("t.yaml", "- text: !!python/name:os.getcwd x", "the tag"),
        ("t.yaml", "- text: a\n- text: b: c", "line 2: this is not valid YAML"),
        ("t.yaml", "- text: a\n- text: \x01", "line 2: YAML does not allow"),
        ("t.yaml", "Just some prose.", "expected named fields"),
    ],
    ids=lambda value: ascii(value)[:24] if isinstance(value, str) else "bytes",
)
def test_what_is_wrong_or_ambiguous_is_refused_with_its_place(name, content, message):
    with pytest.raises(SetupError, match=f"^{name}.*{message}"):
        read(name, content)


def test_limits_hold_for_unpacked_size_and_rows(monkeypatch):
    with pytest.raises(SetupError, match="more than 64 MiB"):
        read("t.csv.gz", gzip.compress(b"a" * 2**20) * 1000)
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    with pytest.raises(SetupError, match="line 4: there are more than 2 rows"):
        read("t.csv", "text\na\nb\nc")


def test_a_long_cell_is_read_whole():
    assert len(read("t.csv", f'text\n"{"a" * 300_000}"')[0].task.text) == 300_000


@settings(max_examples=40)
@given(st.lists(st.text("a1é中,;\t\"'\n #:-\u2028").map(str.strip).filter(bool), min_size=1, max_size=4))
def test_what_a_standard_writer_wrote_is_read_back(texts):
    items = [{"key": str(n), "text": text} for n, text in enumerate(texts)]
    files = {"t.jsonl": "\n".join(json.dumps(item, ensure_ascii=False) for item in items)}
    files["t.yaml"] = yaml.safe_dump(items)
    for number, delimiter in enumerate(",;\t"):
        out = io.StringIO()
        csv.writer(out, delimiter=delimiter).writerows([("key", "text"), *enumerate(texts)])
        files[f"{number}.csv"] = out.getvalue()
    for name, content in files.items():
        assert [case.task.text for case in read(name, content)] == texts


@given(st.sampled_from(list(FILES)), st.integers(0, 120), st.text('[]{}",:;-&*!|\n\t a0', max_size=5))
def test_a_damaged_file_is_read_or_refused_by_name(name, place, damage):
    try:
        assert read(name, FILES[name][:place] + damage + FILES[name][place + 2 :])
    except SetupError as error:
        assert str(error).startswith(name)
