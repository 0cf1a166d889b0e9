"""`python -m fast_mmd` is the `fast-mmd` command."""

from fast_mmd._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
