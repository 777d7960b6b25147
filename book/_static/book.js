// The widget code calls MathJax 2's queue, which MathJax 3 lacks.
document.addEventListener("DOMContentLoaded", () => {
  window.MathJax = window.MathJax || {};
  window.MathJax.Hub = window.MathJax.Hub || { Queue() {} };
});
