"""What the commands share: options, messages, tables and progress bars."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from modulon.errors import EXPECTED_ERRORS

_INTERNAL_ERROR = 70  # EX_SOFTWARE in sysexits.h

DeviceOption = Annotated[
    str,
    typer.Option(
        "--device",
        metavar="NAME",
        help="cpu, cuda, cuda:1, hip, opencl or python; auto picks the fastest for the job.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", "-v", help="Name the kernel that ran, on standard error.")
]


def output_path(text: str) -> Path:
    """Parse an output's name. A final slash is refused, since a `Path` would silently drop it."""
    if text.endswith("/"):
        raise typer.BadParameter(f"{text} is a folder: name a file")
    return Path(text)


def complain(message: str) -> None:
    print(f"modulon: {message}", file=sys.stderr)


def exit_status(error: BaseException) -> int:
    """The status for a command that ends with `error`."""
    return 1 if isinstance(error, EXPECTED_ERRORS) else _INTERNAL_ERROR


def describe(error: BaseException) -> str:
    """Put an error in one line of text. A bug of ours is named as one."""
    text = " ".join(str(error).splitlines())
    if isinstance(error, Exception) and not isinstance(error, EXPECTED_ERRORS):
        return (
            f"internal error ({type(error).__name__}: {text}). This is a bug in modulon: "
            "please report it, with what `modulon --traceback COMMAND ...` prints"
        )
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory: {error}" if str(error) else "out of memory"
    return text


def name_kernel(verbose: bool) -> None:
    """Print the name of the last kernel on standard error, if ``--verbose`` was given."""
    from modulon.device.base import last_kernel

    if verbose:
        print(f"kernel: {last_kernel() or 'none was needed'}", file=sys.stderr)


def shortened(text: str, width: int) -> str:
    """Cut a table's cell to a width, and mark the cut."""
    return text if len(text) <= width else f"{text[: width - 3]}..."


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    """Print a table. Cells stay plain text, and lines wrap only on a terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 10_000)

    def plain(cell: object) -> Text:
        text = "".join(c if c.isprintable() else " " for c in str(cell))
        return Text(text.encode(console.encoding, "backslashreplace").decode(console.encoding))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    if title:
        console.print(plain(title), style="bold")
    console.print(table)


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A function that advances a progress bar, drawn only if standard error is a terminal.

    The bar also says when a GPU's kernels are being compiled.
    """
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, ProgressColumn, Task
    from rich.text import Text

    from modulon.device.compiling import is_compiling

    class Compiling(ProgressColumn):
        def render(self, task: Task) -> Text:
            return Text("compiling GPU kernels" if is_compiling() else "")

    columns = *Progress.get_default_columns(), Compiling()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda done: bar.advance(task, done)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Make SIGTERM end the command as an error would, so that it tidies up."""

    def leave(number: int, frame: object) -> NoReturn:
        signal.signal(number, signal.SIG_DFL)
        sys.exit(128 + number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
