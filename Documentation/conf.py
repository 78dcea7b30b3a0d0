# SPDX-License-Identifier: GPL-2.0
"""Sphinx settings. "make docs" writes the manual to build/html."""

project = "softpt"
html_show_copyright = False
highlight_language = "none"
