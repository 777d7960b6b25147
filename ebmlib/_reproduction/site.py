"""Execute the chapters with Papermill, and build the site with Jupyter Book."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joblib
import yaml

from ebmlib._reproduction import repository
from ebmlib._util.errors import EbmlibError, InputError, check_choice, check_installed, log
from ebmlib._util.files import check_writable
from ebmlib._util.paths import ROOT

# The npm packages that replace the CDNs, and the files that we need of each.
_SCRIPTS = {
    "mathjax@3.2.2": ("es5/tex-svg-full.js",),
    "@jupyter-widgets/html-manager@1.0.15": ("dist/embed.js", "dist/*.woff2"),
}
_BOOK_EXTRA = ("jupyter_book", "papermill", "ipykernel", "ipywidgets", "seaborn")


def chapters() -> list[str]:
    return sorted(path.stem for path in (ROOT / "book").glob("*.ipynb"))


def _python(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, *map(str, arguments)]
    plain = os.environ | {"NO_COLOR": "1"}
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=plain
    )


def _drop_timings(notebook: dict[str, Any]) -> None:
    """Leave only what a rerun reproduces, so that committed notebooks diff well."""
    notebook["metadata"].pop("papermill", None)
    notebook["metadata"].get("language_info", {}).pop("version", None)
    for cell in notebook["cells"]:
        for name in ("papermill", "execution"):
            cell["metadata"].pop(name, None)


def _execute(path: Path, profile: str) -> None:
    """Run a notebook in place."""
    started = time.monotonic()
    parameters = [] if profile == "cpu" else ["-p", "profile", profile]
    done = _python("-m", "papermill", path, path, "--no-progress-bar", *parameters)
    notebook = json.loads(path.read_text(encoding="utf-8"))
    if done.returncode:
        outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", ())]
        causes = [f"{o['ename']}: {o['evalue']}" for o in outputs if o["output_type"] == "error"]
        cause = causes[0] if causes else done.stdout.strip().rpartition("\n")[2]
        raise EbmlibError(f"chapter {path.stem} stopped. {cause} (see {path})")
    _drop_timings(notebook)
    text = json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")
    log.info("Executed %s in %.0f s", path.stem, time.monotonic() - started)


def _use_local_scripts(source: Path, config: dict[str, Any]) -> None:
    """Fetch MathJax and the widgets' code into the site, and point `config` at them."""
    npm, static = shutil.which("npm"), source / "book" / "_static" / "vendor"
    if npm is None:
        raise EbmlibError(
            "--self-contained fetches MathJax and the widget code with npm. Install it."
        )
    static.mkdir(parents=True)
    for package, patterns in _SCRIPTS.items():
        with tempfile.TemporaryDirectory() as folder:
            command = [npm, "pack", "--silent", "--prefer-offline", package]
            if subprocess.run(command, cwd=folder, capture_output=True).returncode:
                raise EbmlibError(f"`npm pack {package}` failed. Check the network and try again.")
            with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
                for member in archive:
                    if any(map(Path(member.name).match, patterns)):
                        file = archive.extractfile(member)
                        (static / Path(member.name).name).write_bytes(file.read() if file else b"")
    config["sphinx"]["config"] |= {
        "mathjax_path": "vendor/tex-svg-full.js",
        "nb_ipywidgets_js": {"vendor/embed.js": {}},
    }


def _stage(out: Path) -> Path:
    """Work on a copy: the book may be installed read-only, and a build must not edit a checkout."""
    source, marker = out / "source", out / ".ebmlib-book"
    if out.is_relative_to(ROOT / "book"):
        raise InputError(f"--out {out} is inside the book's sources. Choose another folder.")
    if not marker.exists() and (source.exists() or (out / "html").exists()):
        raise InputError(f"{out} has a `source` or `html` folder of its own. Choose another --out.")
    check_writable(out, "the folder", "Choose another with --out.")
    marker.touch()
    shutil.rmtree(source, ignore_errors=True)
    files = [ROOT / "_config.yml", ROOT / "_toc.yml", *(ROOT / "book").rglob("*")]
    for file in files:
        if file.is_file() and not {".ipynb_checkpoints", "__pycache__"} & set(file.parts):
            copy = source / file.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return source


def build(names: Sequence[str], profile: str, out: Path, self_contained: bool = False) -> Path:
    """Chapters that are not named keep their committed outputs. Returns the front page."""
    check_installed("building the book", "book", *_BOOK_EXTRA)
    names = [Path(name).stem for name in names] or chapters()
    for name in names:
        check_choice("chapter", name, chapters())
    out = out.resolve()
    source = _stage(out)
    config = yaml.safe_load((source / "_config.yml").read_text(encoding="utf-8"))
    if self_contained:
        _use_local_scripts(source, config)
    address, branch = repository.find()
    if address:
        repository.add_to(config, list(source.glob("book/*.ipynb")), address, branch)
    (source / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
    with ThreadPoolExecutor(min(joblib.cpu_count(), 4)) as pool:
        paths = [source / "book" / f"{name}.ipynb" for name in dict.fromkeys(names)]
        list(pool.map(_execute, paths, [profile] * len(paths)))

    log.info("Building the site")
    jupyter_book = "from jupyter_book.cli.main import main; main()"
    done = _python("-c", jupyter_book, "build", source, "-W", "-n", "--keep-going", "--all", "-q")
    site = source / "_build" / "html"
    if done.returncode or not (site / "index.html").exists():
        lines = [line for line in done.stdout.splitlines() if "WARNING" in line or "ERROR" in line]
        raise EbmlibError("Jupyter Book failed:\n" + ("\n".join(lines) or done.stdout[-2000:]))
    shutil.rmtree(out / "html", ignore_errors=True)
    return site.replace(out / "html") / "index.html"
