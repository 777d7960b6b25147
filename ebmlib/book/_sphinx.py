"""A Sphinx extension that mends the site."""

import json
from pathlib import Path
from typing import Any

from ebmlib.book._pages import for_the_site


def _drop_thebe(app: Any, name: str, template: str, context: dict, tree: Any) -> None:
    """Jupyter Book declares Thebe's constants twice, a script error on every page. We need none."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes.get('body', '')}"
    ]


def _complete(app: Any, name: str, source: list[str]) -> None:
    if str(app.env.doc2path(name)).endswith(".ipynb"):
        notebook = for_the_site(
            Path(name).name, json.loads(source[0]), app.config.repository_address
        )
        source[0] = json.dumps(notebook)


def setup(app: Any) -> dict[str, bool]:
    app.add_config_value("repository_address", "", "env")
    app.connect("source-read", _complete)
    app.connect("html-page-context", _drop_thebe, priority=900)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
