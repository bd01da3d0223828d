import pytest

from modulon.cmf.sweep.inputs.formula_files import read_formulas
from modulon.errors import InputError
from modulon.io import text


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("content", ["a,b\r\n2n+1,n²\r\n", "12,345\n6,789\n", "Données\n1;2\n"])
def test_text_is_read_in_the_encodings_that_people_save(encoding, content):
    assert text.decode(content.encode(encoding)) == content


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_whole_file_is_judged(encoding):
    content = "1,2\n" * 100_000 + "n²,1\n"
    assert text.decode(content.encode(encoding)) == content


def test_an_empty_file_is_empty_text():
    assert text.decode(b"") == ""


def test_other_bytes_are_refused():
    with pytest.raises(InputError, match=r"a\.bin is not a text file"):
        text.decode(bytes(range(256)), "a.bin")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_our_own_json_lines_are_read_with_any_line_ends(tmp_path, end):
    lines = ['{"format": "modulon-walks", "version": 1}', '{"a": "n²", "b": 1}', ""]
    (tmp_path / "out.jsonl").write_bytes(end.join(lines).encode())
    assert [row[:3] for row in read_formulas(tmp_path / "out.jsonl")] == [(2, "n²", "1")]
