from types import SimpleNamespace

import pytest

from lessonloop.clients.workspace_tools import file_tools
from lessonloop.core.errors import ToolRefused


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "secret").write_text("needle")
    (tmp_path / "root/.git").write_text("needle")
    (tmp_path / "root/link").symlink_to(tmp_path / "secret")
    (tmp_path / "root/up").symlink_to(tmp_path)
    return tmp_path / "root"


@pytest.fixture
def tools(root):
    return SimpleNamespace(**{tool.name: tool for tool in file_tools(lambda: root)})


def test_files_are_written_edited_listed_and_found(tools):
    tools.write_file("src/a.py", "one\r\ntwo\r\n")
    tools.replace_in_file("src/a.py", "one\ntwo", "one\nneedle")
    assert tools.read_file("src/a.py") == "one\r\nneedle\r\n"
    assert tools.list_files() == "src/a.py\n"
    assert tools.search("needle") == "src/a.py:2:needle\n"


@pytest.mark.parametrize(
    "path", ["../secret", "{}/secret", "link", "up/secret", ".git", "a/.GIT/x", "a\0", "."]
)
def test_nothing_outside_the_workspace_is_read_or_written(tools, tmp_path, path):
    with pytest.raises(ToolRefused):
        tools.read_file(path.format(tmp_path))
    with pytest.raises(ToolRefused):
        tools.write_file(path.format(tmp_path), "changed")
    assert (tmp_path / "secret").read_text() == "needle"


@pytest.mark.parametrize(("old", "cause"), [("a", "occurs 2 times"), ("b", "does not occur"), (1, "be text")])
def test_an_unclear_replacement_is_refused(tools, old, cause):
    tools.write_file("f", "a a")
    with pytest.raises(ToolRefused, match=cause):
        tools.replace_in_file("f", old, "c")


def test_a_long_file_is_read_in_parts(tools):
    tools.write_file("f", ("x" * 99 + "\n") * 200 + "end")
    assert tools.read_file("f").endswith("[Cut here. Go on with first_line=201.]")
    assert tools.read_file("f", first_line=201) == "end"
    assert len(tools.search("x")) < 20_100
