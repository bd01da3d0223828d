"""Writes a sweep's rows. A search's file is its own checkpoint: the walks below some n are done.

With every row wanted, rows are appended in order, and n is their number. Under `top` or `select`
the file is replaced whole by the ranking or the hits so far, and its header counts the walks behind
them. Under `distinct` the classes take their place at the end, and the header counts those too.
"""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.outputs.row_formats import STATUSES, Encoding, JsonLines, Table, read_stamp
from modulon.cmf.sweep.outputs.rows import READING_COLUMNS, VERSIONS, ResultRow
from modulon.cmf.sweep.outputs.totals import BatchResult, Totals
from modulon.cmf.sweep.plan import Plan
from modulon.errors import InputError
from modulon.io import files
from modulon.io.locked_file import LockedFile

_SAVE_SECONDS = 0.5
_WORK_PER_SAVE = 20  # on a slow disk or with a long ranking, saving takes a twentieth of the time
_ROWS_AT_ONCE = 1000
_HEADER_BYTES = 4096  # the stamp is within these
_ADVICE = "name another output, or start again with --overwrite"


class Output:
    """Takes the batches of a sweep, in order. This base class writes nothing."""

    encoding: Encoding | None = None

    def restore(self, totals: Totals) -> Iterator[list[ResultRow]]:
        """Add the work of earlier runs to the totals, and yield the rows that will not change."""
        return iter(())

    def add(self, encoded_rows: bytes, totals: Totals) -> None:
        """Write the next batch, which the totals already count."""

    def finish(self, totals: Totals) -> None:
        """Write what is left, once every walk is done."""


def _can_resume(path: Path) -> bool:
    """Standard output, pipes and devices cannot be read back."""
    return os.fspath(path) != "-" and (path.is_file() or not path.exists())


@contextmanager
def opened(
    path: Path, plan: Plan, search: str | None, *, overwrite: bool
) -> Iterator[_Stream | ResumableFile]:
    """Open an output, which is CSV or TSV if its name ends so, and otherwise JSON Lines.

    It can be resumed if `search`, a fingerprint, is given and it is a file.
    """
    encoding = _encoding(path, plan, plan.columns, search)
    if search and _can_resume(path):
        with closing(LockedFile(path)) as locked:
            if overwrite:
                locked.cut(0)
            yield ResumableFile(locked, path, plan, encoding)
        return
    refuse_if_a_search(path)
    with files.writing(path) as file:
        yield _Stream(file, plan, encoding)


def _encoding(path: Path, plan: Plan, columns: Sequence[str], search: str | None) -> Encoding:
    version = 3 if plan.discovery else 2 if {*READING_COLUMNS} <= {*columns} else 1
    if delimiter := {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower()):
        return Table(columns, version, search, delimiter)
    top = plan.discovery.top if plan.discovery else plan.top
    subject = {"count": plan.space.count, "top": top, **plan.subject}
    return JsonLines(columns, version, search, subject)


def _in_pieces(rows: Iterator[ResultRow]) -> Iterator[list[ResultRow]]:
    while some := [*islice(rows, _ROWS_AT_ONCE)]:
        yield some


def refuse_if_a_search(path: Path) -> None:
    """Refuse to replace the results of a search, which may be days of work."""
    if _can_resume(path) and path.exists():
        with files.reading(path) as earlier:
            if (stamp := read_stamp(earlier.readline(_HEADER_BYTES))) and stamp[1]:
                raise InputError(f"{path} holds the results of a search; name another output")


def reported(plan: Plan, totals: Totals) -> list[ResultRow]:
    """List the rows that a search has kept: best first, or all its hits in their own order."""
    if plan.discovery and not (plan.discovery.top or plan.is_distinct):
        return sorted(totals.best(), key=itemgetter("index"))
    return totals.best()


def _ranked(plan: Plan, totals: Totals, encoding: Encoding) -> bytes:
    counts = dict(sorted(totals.statuses.items()))
    if totals.classes is not None:
        counts["classes"] = len(totals.classes)
    return encoding.header(counts) + encoding.lines(reported(plan, totals))


class _Stream(Output):
    """An output that is written once, from start to end."""

    encoding: Encoding

    def __init__(self, file: BinaryIO, plan: Plan, encoding: Encoding) -> None:
        self._file, self._plan, self.encoding = file, plan, encoding
        if plan.top is None:
            file.write(encoding.header({}))

    def add(self, encoded_rows: bytes, totals: Totals) -> None:
        self._file.write(encoded_rows)
        self._file.flush()

    def finish(self, totals: Totals) -> None:
        if self._plan.top is not None:
            self._file.write(_ranked(self._plan, totals, self.encoding))


class ResumableFile(Output):
    """An output that takes up where an earlier run of the same search stopped.

    Nothing in the file changes until all of it has been read and found to be this search's. An
    unfinished search with a target that is stored in version 1 is then written again in version 2.
    """

    encoding: Encoding

    def __init__(self, file: LockedFile, path: Path, plan: Plan, encoding: Encoding) -> None:
        self._file, self._path, self.encoding = file, path, encoding
        self._plan, self._count, self._top = plan, plan.space.count, plan.top
        self._stored = encoding
        """The encoding of what earlier runs wrote."""
        self._next_save = 0.0
        self._n_valid_bytes = 0
        self._was_complete = False

    def restore(self, totals: Totals) -> Iterator[list[ResultRow]]:
        lines = self._file.lines()
        header = next(lines, b"")
        columns = [name for name in self.encoding.columns if name not in READING_COLUMNS]
        version_1 = _encoding(self._path, self._plan, columns, self.encoding.search)
        if version_1.version == 1 and version_1.could_begin(header):
            self._stored = version_1
        if not self._is_whole(header):
            self._file.cut(0)
            self._file.append(self.encoding.header({}))
            return
        self._n_valid_bytes = len(header)
        rows = self._rows(lines)
        if self._top is None:
            for some in _in_pieces(rows):
                totals.add(BatchResult.of(some, some))
                yield some
            self._file.cut(self._n_valid_bytes)
            if self._stored.version < self.encoding.version and totals.n_done < self._count:
                pieces = _in_pieces(self._rows(islice(self._file.lines(), 1, None)))
                self._file.replace(
                    chain([self.encoding.header({})], map(self.encoding.lines, pieces))
                )
        else:
            self._restore_ranking(header, [*rows], totals, self._top)
        is_grouped = totals.classes is not None or not self._plan.is_distinct
        self._was_complete = totals.n_done == self._count and is_grouped

    def add(self, encoded_rows: bytes, totals: Totals) -> None:
        if self._top is None:
            self._file.append(encoded_rows)
        # The last save is left to `finish`, so a file that counts every walk is a finished one.
        # Grouping may take long, so the hits are saved before it, with no count of classes.
        if totals.n_done == self._count:
            is_due = self._plan.is_distinct
        else:
            is_due = time.monotonic() >= self._next_save
        if is_due:
            self._save(totals)

    def finish(self, totals: Totals) -> None:
        if not self._was_complete:
            self._save(totals)

    def _save(self, totals: Totals) -> None:
        started = time.monotonic()
        if self._top is None:
            self._file.sync()
        else:
            self._file.replace([_ranked(self._plan, totals, self.encoding)])
        now = time.monotonic()
        self._next_save = now + max(_SAVE_SECONDS, _WORK_PER_SAVE * (now - started))

    def _is_whole(self, header: bytes) -> bool:
        """Tell whether this search's header was written to its end. Refuse any other header."""
        if self._stored.could_begin(header):
            return header.endswith(b"\n")
        stamp = read_stamp(header[:_HEADER_BYTES])
        if stamp is None:
            problem = "exists, and is not the output of a search"
        elif stamp[0] not in VERSIONS:
            problem = f"has version {stamp[0]} of the format, which this modulon does not know"
        elif stamp[1] == self.encoding.search:
            problem = "was changed by another program"
        else:
            problem = "holds the results of a different search"
        raise InputError(f"{self._path} {problem}; {_ADVICE}")

    def _rows(self, lines: Iterator[bytes]) -> Iterator[ResultRow]:
        """Yield rows up to a torn last line, or the zeros that a crash leaves in a file."""
        for position, line in enumerate(lines):
            if not line.endswith(b"\n") or b"\0" in line:
                return
            try:
                row = self._stored.read_row(line)
            except InputError as error:
                if next(lines, None) is None:
                    return
                raise self._damaged(position + 2, str(error)) from None
            if self._top is None and not row["index"] == position < self._count:
                raise self._damaged(position + 2, f"walk {row['index']} does not belong there")
            self._n_valid_bytes += len(line)
            yield self._with_reading(row) if self._stored.version < self.encoding.version else row

    def _with_reading(self, row: ResultRow) -> ResultRow:
        """Add the columns that version 1 lacks. Its initial values are for the given reading."""
        source = self._plan.source
        assert isinstance(source, FieldSource)
        given = source.reading.row_columns() if row["initial_values"] else {}
        return row | {name: given.get(name) for name in READING_COLUMNS}

    def _restore_ranking(
        self, header: bytes, rows: list[ResultRow], totals: Totals, top: int
    ) -> None:
        """A ranking that has lost its end is of no use, since the rows that it beat are gone."""
        try:
            counts = Counter(self._stored.read_counts(header))
        except InputError as error:
            raise self._damaged(1, str(error)) from None
        n_classes = counts.pop("classes", None) if self._plan.is_distinct else None
        n_done, n_ranked = counts.total(), min(top, counts["ok"])
        if n_classes is not None:
            n_ranked = n_classes if n_done == self._count else -1
        are_known = counts.keys() <= {*STATUSES} and min(counts.values(), default=0) >= 0
        walks = {row["index"] for row in rows if row["status"] == "ok" and row["index"] < n_done}
        if not (are_known and n_done <= self._count and len(walks) == len(rows) <= n_ranked):
            raise self._damaged(1, "its counts do not fit the rows")
        if len(rows) == n_ranked:
            totals.add(BatchResult(counts, rows, [], []))
            totals.classes = None if n_classes is None else rows
            self._file.cut(self._n_valid_bytes)

    def _damaged(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._path} cannot be resumed from line {line}: {problem}; {_ADVICE}")
