"""`python -m pulsecheck_cli` is the same as `pulsecheck`."""

from pulsecheck_cli.main import main

if __name__ == "__main__":
    main()
