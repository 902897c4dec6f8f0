"""Every group of options. Python's keywords, the command line's flags and HTTP's parameters all come from here.

The package loads nothing heavy, so that `--help` is quick.
"""
