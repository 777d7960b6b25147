title: Energy-based models for continual learning
author: the ebmlib contributors
copyright: "2026"

only_build_toc_files: true
exclude_patterns: [".*", _build, data, dist, ebmlib, tests]

execute:
  execute_notebooks: "off"  # Papermill executes: see `ebmlib book`

bibtex_bibfiles: [book/references.bib]

parse:
  myst_enable_extensions: [dollarmath, colon_fence]

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx.ext.githubpages
    - ebmlib.book._sphinx
  config:
    bibtex_reference_style: author_year
    html_context: {default_mode: auto}
    myst_heading_anchors: 2
    nb_render_markdown_format: myst
    nb_merge_streams: true
    nb_output_stderr: remove  # progress bars
    autodoc_typehints: none
    nitpick_ignore_regex: [["py:class", "torch[.].*"]]
    autodoc_preserve_defaults: true
    default_role: code
    autodoc_member_order: bysource
    napoleon_use_ivar: true
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_theme_options:
      navbar_persistent: []  # otherwise the phone menu stays shut and search shows twice
      home_page_in_toc: true
