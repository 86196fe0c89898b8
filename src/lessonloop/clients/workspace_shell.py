"""Points a shell command at the worktree, where its environment would point it at the user's own tree."""

import os
import shlex
from pathlib import Path

# Set when lessonloop is started from a git hook or alias.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def preamble(top: Path, folder: Path, copy: Path) -> str:
    """Shell to put before a command. `copy` is the worktree of the repository at `top`, given as `folder`.

    PYTHONPATH comes before an editable install, which would import the user's unchanged code.
    """
    entries = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    own = [Path(entry).resolve() for entry in entries if Path(entry).is_absolute()]
    for project in dict.fromkeys((folder, top)):
        if any((project / name).is_file() for name in ("pyproject.toml", "setup.py", "setup.cfg")):
            has_src = (project / "src").is_dir() and not (project / "src" / "__init__.py").exists()
            own.append(project / "src" if has_src else project)
    moved = [str(copy / path.relative_to(top)) for path in own if path.is_relative_to(top)]
    python_path = os.pathsep.join(dict.fromkeys([*moved, *entries]))
    exported = f"export PYTHONPATH={shlex.quote(python_path)}; " if moved else ""
    return f"unset {' '.join(_GIT_PLACES)}; {exported}"
