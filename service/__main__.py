import sys
from io import TextIOWrapper

from service.cli.loading import uncollected


def main() -> None:
    # Shapes are written with ×, which a terminal in an ASCII locale lacks. A daemon may have no stdout at all.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    with uncollected():
        from service.cli.app import app
    app(prog_name="opserve")


if __name__ == "__main__":
    main()
