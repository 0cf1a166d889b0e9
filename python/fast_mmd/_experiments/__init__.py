"""The experiments of Rahnama and Boström (2019), and the comparison that they left open.

Each of `iris`, `newsgroups`, `imagenet.study` and `remedies.study` has a function `reproduce`,
which writes the module's `FILES` and returns the text to print.
"""
