"""A Sphinx extension that mends the site."""

from typing import Any


def _drop_thebe(app: Any, name: str, template: str, context: dict, tree: Any) -> None:
    """Jupyter Book declares Thebe's constants twice, a script error on every page. We need none."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes.get('body', '')}"
    ]


def setup(app: Any) -> dict[str, bool]:
    app.connect("html-page-context", _drop_thebe, priority=900)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
