"""Tables and folders as users save them, and writes that cannot lose work."""
