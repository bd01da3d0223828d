from modulon.device import headers

SOURCE = """
#define WIDTH 12  // a comment, with = and ,
#define DERIVED 2 * WIDTH
constexpr int LANES = 16;
constexpr int SHIFTED = 1 << 4;
enum Power : u32 {
    NONE,  // the first, }
    SBOX = 0x10,
    CUBIC,
};
enum { FIRST = 1, SECOND };
// #define OLD 3
"""


def test_only_plain_numbers_are_read(monkeypatch):
    monkeypatch.setattr(headers, "read_source", lambda path: SOURCE)
    assert headers.constants.__wrapped__("example.h") == {
        "WIDTH": 12, "LANES": 16, "NONE": 0, "SBOX": 16, "CUBIC": 17, "FIRST": 1, "SECOND": 2,
    }  # fmt: skip
