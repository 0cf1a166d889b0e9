"""The real lime, run as it is on each kind of data, with what it sampled and fitted recorded."""
