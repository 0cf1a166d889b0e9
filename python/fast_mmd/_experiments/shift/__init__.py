"""What the newsgroups and ImageNet experiments share: the paper's tests, tables and figures."""
