"""Sets up .venv, and runs lessonloop from this checkout.

python3 start.py demo     any lessonloop command
python3 start.py test     the tests; further arguments go to pytest
python3 start.py lint     ruff, mypy and import-linter
python3 start.py programs FOLDER     the servers and clients that some tests run
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
LINTERS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])

SERVERS = ("postgresql", "pgvector", "temporalio-cli", "opensearch")
CLIENTS = ("@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3")


def install_programs(folder: Path) -> int:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None or shutil.which("npm") is None:
        sys.exit("This needs npm, and one of micromamba, mamba and conda.")
    stamp, wanted = folder / "installed", " ".join(SERVERS + CLIENTS)
    if stamp.exists() and stamp.read_text() == wanted:
        return 0
    verb = "install" if (folder / "conda-meta").exists() else "create"
    servers = [conda, verb, "-q", "-y", "-p", folder, "--override-channels", "-c", "conda-forge", *SERVERS]
    clients = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, *CLIENTS]
    if not (status := subprocess.call(servers) or subprocess.call(clients)):
        stamp.write_text(wanted)
    return status


def install(development: bool) -> None:
    import tomllib

    project, pins = (ROOT / "pyproject.toml").read_text(encoding="utf-8"), ROOT / "constraints.txt"
    wanted = hashlib.sha256(f"{ROOT}{project}{pins.read_text()}".encode()).hexdigest()
    stamps = [ENVIRONMENT / name for name in ("installed", "installed-for-development")][: 1 + development]
    if all(stamp.exists() and stamp.read_text() == wanted for stamp in stamps):
        return
    print(f"Installing into {ENVIRONMENT}. This is done once, and takes a minute or two.", file=sys.stderr)
    if not (PROGRAMS / "pip").exists():
        venv.create(ENVIRONMENT, with_pip=True)
    tools = tomllib.loads(project)["dependency-groups"]["dev"] if development else []
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--constraint", pins]
    if subprocess.call([*pip, "--editable", f"{ROOT}[all]", *tools], stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above. Run this again to retry.")
    for stamp in stamps:
        stamp.write_text(wanted)


def main(words: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file is run by whatever python3 is there
        sys.exit(f"lessonloop needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    job = words[0] if words else ""
    if job == "programs":
        return install_programs(Path(words[1] if words[1:] else sys.exit(__doc__)).resolve())
    install(development=job in ("test", "lint"))
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    if job == "lint":
        statuses = [subprocess.call(command, cwd=ROOT) for command in LINTERS]
        return int(any(statuses))
    command = ["lessonloop", *words]
    if job == "test":
        os.chdir(ROOT)
        command = ["pytest", "--quiet", "--numprocesses=auto", *words[1:]]
    return os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
