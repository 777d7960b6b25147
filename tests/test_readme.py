"""The README's results come from the records. `python tests/test_readme.py` rewrites them."""

import base64
import json
import re
import textwrap

from helpers import REPOSITORY

from ebmlib._experiments.store import Store
from ebmlib._reproduction.experiments import entries
from ebmlib._reproduction.results import stored
from ebmlib.book import tables
from ebmlib.book._text import table

README, FIGURE = REPOSITORY / "README.md", REPOSITORY / "book" / "forgetting.png"


def results():
    cells, names = tables.all_cells(), {"EBM": "EBM", "CLS": "Classifier"}
    rows = [
        [
            tables.title(cell.column) + ", no boundaries" * (cell.table == 4),
            names[cell.row] + ", two gated layers" * (result.entry.spec().network == "gated-twice"),
            tables.accuracy(result),
            f"{cell.accuracy:.2f}",
            len(result.records),
        ]
        for result in cells
        if (cell := result.entry.cell).table in (1, 4) and cell.row in names
        if result.records and result.is_full
    ]
    ours = [stored(entry, Store()) for entry in entries("gaussian", "cpu")]
    rows += [
        [tables.title(r.entry.column), "`gaussian`", tables.accuracy(r), "", len(r.records)]
        for r in ours
        if r.entry.row == "Gaussian"
    ]
    rows.sort(key=lambda row: ("CIFAR" in row[0], "Permuted" in row[0], row[0], row[1]))
    shown = table(["Benchmark", "Model", "Ours", "Paper", "Seeds"], rows, "ll").text
    first, second = tables.claim("The EBM beats every"), tables.claim("Wake-sleep always")
    assert (first.direction, second.direction) == ("for", "mixed") and not first.short
    verdicts = [
        "**The EBM paper's main claim holds.** In Table 1, the EBM's lead over the baselines "
        f"{first.evidence}, all on the full schedule.",
        "**We could not confirm the wake-sleep paper's claim.** In our reconstruction, its gain "
        f"over the plain EBM {second.evidence}, {len(second.short)} of them on a short schedule.",
        f"Of the papers' {len(cells)} printed accuracies: {tables.tally(cells)}.",
    ]
    return "\n\n".join([shown, *(textwrap.fill(text, 110) for text in verdicts)])


def current_readme():
    between_marks = r"(?s)(?<=<!-- results -->\n).*(?=\n<!-- end -->)"
    return re.sub(between_marks, lambda _: results(), README.read_text())


def opening_figure():
    cells = json.loads((REPOSITORY / "book" / "intro.ipynb").read_text())["cells"]
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]
    return base64.b64decode(next(data["image/png"] for data in shown if "image/png" in data))


def test_readme_shows_the_stored_results():
    assert results() in README.read_text()
    assert FIGURE.read_bytes() == opening_figure()


def test_readmes_program_runs(capsys):
    exec(README.read_text().split("```python")[1].split("```")[0], {})
    assert float(re.search(r"[\d.]+", capsys.readouterr().out)[0]) > 0.4


def test_readme_links_lead_somewhere():
    links = re.findall(r"\]\((?!http)([^)#]+)", README.read_text())
    assert links
    assert [link for link in links if not (REPOSITORY / link).exists()] == []


if __name__ == "__main__":
    README.write_text(current_readme())
    FIGURE.write_bytes(opening_figure())
