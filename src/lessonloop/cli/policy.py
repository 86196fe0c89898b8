"""`policy check`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from lessonloop.app.loop import setup_of
from lessonloop.app.settings import read_text
from lessonloop.cli import common, output
from lessonloop.cli.common import LoopFlag, PolicyFlag
from lessonloop.policy import policy as policies

app = App(name="policy", help="Check a policy file.")


@app.command
def check(
    file: Annotated[str | None, Parameter(help="By default the policy setting, or policy.toml.")] = None,
    /,
    *,
    policy: PolicyFlag = None,
    loop: LoopFlag = None,
) -> int:
    """Find misspelt keys and broken rules. With --loop, also names that its tools do not have."""
    path = Path(file or common.settings(policy=policy).policy or "policy.toml")
    problems = policies.check(path)
    if problems and problems[0].line is None:
        read_text(path)  # a file that cannot be read is bad input, and not a failed check
    # A Loop cannot be built on a broken policy.
    if loop is not None and not problems:
        tools = setup_of(common.load_loop(loop)).tools
        problems = policies.check(path, {name: tool.arguments for name, tool in tools.items()})
    output.emit({"file": path, "ok": not problems, "problems": problems})
    for problem in problems:
        output.say(str(problem), "red")
    if not problems:
        output.say(f"{path}: no problems.", "green")
    return common.FAILED if problems else common.DONE
