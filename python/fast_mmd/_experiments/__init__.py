"""The experiments of Rahnama and Boström (2019), and the comparison that they left open.

Each of `iris`, `newsgroups`, `imagenet` and `remedies` has a function `run`, which writes its
files and returns the text to print.
"""
