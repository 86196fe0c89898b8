import subprocess
import sys

import pytest

from lessonloop.core.errors import SetupError
from lessonloop.models.naming import model_from


@pytest.mark.parametrize("name", ["embedded", "embedded:org/repo", "weights/a.gguf"])
def test_embedded_names(name):
    assert type(model_from(name)).__name__ == "EmbeddedModel"


def test_a_served_gguf_is_a_provider_model_and_a_model_passes_through():
    model = model_from("openai-chat:a.gguf")
    assert repr(model) == "ProviderModel('openai-chat:a.gguf')"
    assert model_from(model) is model


@pytest.mark.parametrize("name", ["gpt-4o", "test", "", "openai:", "nobody:x", 3])
def test_a_bad_name_lists_the_good_ones(name):
    with pytest.raises(SetupError, match="openai-chat:NAME"):
        model_from(name)


def test_naming_a_model_imports_no_client_library():
    code = (
        "import sys; from lessonloop.models.naming import model_from; model_from('openai:x');"
        "print({'pydantic_ai', 'openai', 'numpy', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
