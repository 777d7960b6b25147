// The widget code calls MathJax 2's queue, which MathJax 3 lacks.
document.addEventListener("DOMContentLoaded", () => {
  window.MathJax = window.MathJax || {};
  window.MathJax.Hub = window.MathJax.Hub || { Queue() {} };
});

// The scoreboard's filter. Without scripts, the whole table shows.
document.addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll(".tag_filtered table")) {
    const rows = [...table.tBodies[0].rows];
    const verdictOf = (row) => row.querySelector(".verdict")?.classList[1] ?? "";
    const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
    const words = make("input", { type: "search", placeholder: "cifar-10 ebm", ariaLabel: "Filter by words" });
    const verdict = make("select", { ariaLabel: "Filter by verdict" });
    verdict.add(new Option("Every verdict", ""));
    for (const name of new Set(rows.map(verdictOf))) verdict.add(new Option(name));
    const count = make("output");
    const filters = make("div", { className: "filters" });
    filters.append(words, verdict, count);
    table.closest(".cell_output").prepend(filters);

    const filter = () => {
      const wanted = words.value.toLowerCase().split(/\s+/);
      for (const row of rows) {
        const text = row.textContent.toLowerCase();
        row.hidden = !wanted.every((word) => text.includes(word)) || !verdictOf(row).includes(verdict.value);
      }
      count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} cells`;
    };
    filters.addEventListener("input", filter);
    filter();
  }
});
