"""`python -m prosar_cli`, which is also how torchrun starts each process."""

from prosar_cli.app import main

if __name__ == "__main__":
    main()
