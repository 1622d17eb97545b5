"""Choosing a table's rows on the command line, and printing them as Markdown, ready for the docs."""

import argparse


def row_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("words", nargs="*", help="run only the rows whose name has all of these")
    return parser


def is_chosen(name: str, options: argparse.Namespace) -> bool:
    return all(word in name for word in options.words)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|" + "---|" * len(titles))


def missed(figure: float, target: float) -> str:
    return " (missed)" if figure < target else ""


def ratio_cells(ratio: float, target: float | None) -> tuple[str, str]:
    """The columns "ratio" and "target"."""
    return f"{ratio:.2f}×", "" if target is None else f"{target}×{missed(ratio, target)}"
