import subprocess
import sys

import pytest

from lessonloop.core.errors import SetupError
from lessonloop.core.lesson import Draft
from lessonloop.core.task import Scope
from lessonloop.search import MiniLM, Recall, embedder, embedder_from
from lessonloop.store.database import Database
from lessonloop.store.lessons import LessonStore


def test_the_setting_chooses_the_embedder(monkeypatch):
    assert embedder_from("none") is None
    assert embedder_from(None).source == "Xenova/all-MiniLM-L6-v2"
    assert embedder_from("some/model").source == "some/model"
    monkeypatch.setattr(embedder, "find_spec", lambda name: None)
    assert embedder_from(None) is None
    with pytest.raises(SetupError, match="vectors"):
        embedder_from("some/model")


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(SetupError, match="has no onnx/model_quantized.onnx"):
        MiniLM(str(tmp_path)).embed(["text"])


def test_keyword_recall_imports_no_model_library(tmp_path):
    store = LessonStore(Database(tmp_path / "store.db"))
    store.add(Draft("rule", "Refunds need a receipt"), status="active", author="o")
    program = """
import sys
from lessonloop.core.task import Scope
from lessonloop.search import Recall, embedder_from
from lessonloop.store.lessons import Database, LessonStore
store = LessonStore(Database("store.db"))
assert Recall(store, embedder_from(None)).recall("Refund", Scope(agent="other")) == []
assert len(Recall(store, None).recall("Refund", Scope())) == 1
print([name for name in ("numpy", "onnxruntime", "huggingface_hub", "sqlalchemy") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.slow
def test_a_vector_does_not_depend_on_its_batch():
    (alone,) = MiniLM().embed(["Refund the order"])
    assert len(alone) == 384
    assert MiniLM().embed(["long text " * 900, "Refund the order", "", "\ud800"])[1] == alone


@pytest.mark.slow
def test_the_real_model_finds_a_lesson_in_other_words_and_not_for_another_subject():
    store = LessonStore(Database(":memory:"))
    rule, _ = store.add(Draft("rule", "Refunds need the order looked up first"), status="active", author="o")
    recall = Recall(store, MiniLM())
    assert recall.recall("The customer wants their money back for a purchase", Scope()) == [rule]
    assert recall.recall("What is the longest river in Texas?", Scope()) == []
