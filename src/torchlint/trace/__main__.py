"""`python -m torchlint.trace`."""

from torchlint.trace.command import main

if __name__ == "__main__":
    main()
