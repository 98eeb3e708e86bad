title: Policy gradient theory that you can run
author: the pgcore contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_build, ".*", runs, dist]
bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: force
  timeout: -1
  stderr_output: error

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - pgcore.runner.extension
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    add_module_names: false
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    html_static_path: [book/_static]
    html_css_files: [pgcore.css]
    html_theme_options:
      home_page_in_toc: true
      # The default adds a second search bar, and leaves a phone without its menu.
      navbar_persistent: []
    # The extension copies MathJax into the site, so that no page needs a network.
    mathjax_path: mathjax/tex-chtml.js
    myst_heading_anchors: 3
    napoleon_attr_annotations: false
    napoleon_use_ivar: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_render_markdown_format: myst
    nitpick_ignore_regex: [["py:.*", ".*"]]
    toc_object_entries_show_parents: hide
