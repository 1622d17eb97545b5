from service.cli.loading import uncollected


def main() -> None:
    with uncollected():
        from service.cli.app import app
    app(prog_name="opserve")


if __name__ == "__main__":
    main()
