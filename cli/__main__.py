"""`python -m covaria.cli`, for where the command is not on the path."""

from covaria.cli.main import main

if __name__ == "__main__":
    main()
