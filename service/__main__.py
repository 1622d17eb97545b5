import sys

from service.cli.loading import uncollected


def main() -> None:
    # Shapes are written with ×, which a terminal in an ASCII locale lacks.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    with uncollected():
        from service.cli.app import app
    app(prog_name="opserve")


if __name__ == "__main__":
    main()
