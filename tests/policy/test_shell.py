import contextlib
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lessonloop.core.guard import Guard
from lessonloop.policy.facts import Facts
from lessonloop.policy.guards import objection
from lessonloop.policy.shell import programs_in, runs
from lessonloop.policy.shell_syntax import TooDeep, parse

RUNS_IT = [
    "pip install x",
    "cd app && pip install -r requirements.txt",
    "false || pip install x; ls",
    "ls\npip install x",
    "sleep 1 & pip install x",
    "yes | pip install x 2>&1 | tail",
    "(cd app; pip install x)",
    "((cd app); pip install x)",
    "{ pip install x; }",
    "echo $(pip install x)",
    'echo "it said: $(pip install x)"',
    "echo `pip install x`",
    "echo ${A:-$(pip install x)}",
    "diff <(pip install x) log",
    "cat <<EOF\n$(pip install x)\nEOF",
    "cat <<EOF > notes\ndon't\nEOF\npip install x",
    "echo $((1 << 2))\npip install x",
    "bash <<'EOF'\npip install x\nEOF",
    "cat <<EOF | sh\npip install x\nEOF",
    "sh <<< 'pip install x'",
    "echo 'pip install x' | bash",
    "A=1 B='x y' pip install x",
    ">log 2>&1 pip install x",
    "sudo -Eu root env -u A B=1 nice -n 5 timeout -k 1 60 pip install x",
    "cat list | xargs -n 1 -I {} pip install {}",
    "bash -lc 'cd app && pip install x'",
    "bash -o pipefail -c \"sh -c 'pip install x'\"",
    'eval "pip install x"',
    "python -m pip install x",
    "python3.11 -I -W ignore -mpip install x",
    "uv run --with y pip install x",
    "conda run -n base python -m pip install x",
    "find . -name '*.whl' -exec pip install {} \\;",
    ".venv/bin/pip install x",
    '"$VENV"/bin/pip3 install x',
    "pip -q --cache-dir /tmp/c install x",
    "pip \\\n  install x",
    "\\pip 'install' x",
    "if ! pip install x; then echo no; fi",
    "for p in a b; do pip install $p; done",
    "case $1 in a) ls;; b) pip install x;; esac",
    "function setup { pip install x; }; setup",
    "echo a#b; pip install x",
    "echo $'it\\'s'; pip install x",
]
DOES_NOT = [
    "echo pip install x",
    "echo 'cd x && pip install y'",
    'git commit -m "Stop using\npip install; use uv"',
    "git commit -m \"$(cat <<'EOF'\nDon't (ever)\npip install x\nEOF\n)\"",
    "uv pip install x",
    "python -m uv pip install x",
    "pip uninstall x",
    "pip show install",
    "pipx install x",
    "grep -r 'pip install' . | head",
    "ls # then; pip install x",
    "cat > README <<EOF\npip install x\nEOF",
    "cat <<'EOF'\n$(pip install x)\nEOF",
    "echo '$(pip install x)'",
    'echo "\\$(pip install x)"',
    "steps=(pip install x)",
    "command -v pip install",
    "python tool.py -m pip install",
    "bash notes.sh <<< 'pip install x'",
    "sudo echo pip install",
    "",
]


@pytest.mark.parametrize("line", RUNS_IT)
def test_a_command_is_found_wherever_the_shell_would_run_it(line):
    assert runs(line, "pip install")


@pytest.mark.parametrize("line", DOES_NOT)
def test_words_that_are_only_mentioned_are_no_command(line):
    assert not runs(line, "pip install")


@pytest.mark.parametrize(
    ("phrase", "line", "expected"),
    [
        ("git push --force", "git -C app push origin main --force", True),
        ("git push --force", "git push --force-with-lease", False),
        ("git push", "git commit -m push", False),
        ("rm -rf", "rm -f -r build", True),
        ("rm -rf", "rm -r build", False),
        ("sudo", "cd x && sudo ls", True),
        ("npm", "case $1 in yarn) ls;; npm) ls;; esac", False),
        ("python3", "python2 x.py", False),
        ("pip install requests", "pip install flask requests", True),
    ],
)
def test_options_match_in_any_place(phrase, line, expected):
    assert runs(line, phrase) is expected


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=4))
def test_quoted_words_come_back_as_they_were(words):
    assert [command.words for command in parse(shlex.join(["echo", *words]))] == [["echo", *words]]


PIECES = [*"'\"`$(){}<>|&;#\\\n =-", "<<", "$(", "((", "sh", "-c", "case", "eval", "x", "find", "-exec"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_nothing_after_a_command_hides_it(rest):
    with contextlib.suppress(TooDeep):
        assert ("pip", "install") in programs_in(f"pip install\n{rest}")


def test_a_guard_names_what_to_use_and_asks_when_it_cannot_tell():
    guard = Guard("", never="pip install", instead="uv add", id="g", version=1, mode="deny")

    def said(**args):
        found = objection(guard, Facts("Bash", args))
        return found and (found.mode, found.reason)

    assert said(command="pip install x") == ("deny", "Never run `pip install`. Use `uv add` instead.")
    assert said(command=["bash", "-lc", "pip install x"])[0] == "deny"
    assert said(command="$(" * 500)[0] == "ask"
    assert said(command="*** Begin Patch\n pip install x\n*** End Patch") is None
    assert said(content="pip install x") is None
