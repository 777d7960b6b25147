"""What a notebook's page has beyond the notebook: how to rerun it, and pictures behind widgets."""

import re
from typing import Any

from ebmlib.book._text import table

_WIDGET = "application/vnd.jupyter.widget-view+json"


def _parameters(notebook: dict[str, Any]) -> str:
    cell = next(c for c in notebook["cells"] if "parameters" in c["metadata"].get("tags", ()))
    found = re.findall(r"(?m)^(\w+) = (.+?)  # (.+)$", "".join(cell["source"]))
    rows = [[f"`{name}`", f"`{value}`", meaning] for name, value, meaning in found]
    return table(["Parameter", "Default", "Meaning"], rows, "lll").text


def _section(name: str, notebook: dict[str, Any], address: str) -> str:
    about = notebook["metadata"]["ebmlib"]
    install = 'pip install ".[book]"  # in a clone of the repository'
    if address:
        install = f'pip install "ebmlib[book] @ git+{address}"'
    return f"""## Rerun this page

<a href="../_sources/book/{name}.ipynb" download="{name}.ipynb">Download the notebook</a>, and
[install ebmlib](manual/running.md#installing):

```bash
{install}
```

Then, in the notebook's folder, this {about["does"]}. It takes about {about["takes"]}.

```bash
papermill {name}.ipynb mine.ipynb {about["flags"]}
```

{_parameters(notebook)}
"""


def for_the_site(name: str, notebook: dict[str, Any], address: str) -> dict[str, Any]:
    """The last cell, which gives the cost of the stored runs, ends the new section."""
    section = {"cell_type": "markdown", "id": "rerun", "metadata": {}}
    notebook["cells"].insert(-1, section | {"source": _section(name, notebook, address)})
    for cell in notebook["cells"]:
        for output in list(cell.get("outputs", ())):
            if _WIDGET in output.get("data", ()):  # the style sheet hides it once the widget is up
                cell["outputs"].append(
                    output | {"data": {"image/png": output["data"].pop("image/png")}}
                )
    return notebook
