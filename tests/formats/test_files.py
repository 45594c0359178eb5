import codecs
import gzip
import io
import os
import tempfile

import pytest

from gtnpy.core.arguments import checked
from gtnpy.formats.files import Encoding, Source, Target, decode_text, read_text, writing

posix = pytest.mark.skipif(os.name == "nt", reason="needs links, modes and /dev/fd")


@checked
def read(file: Source, encoding: Encoding = "utf-8"):
    return read_text(file, encoding=encoding)


@checked
def write(file: Target, data=b"new"):
    with writing(file) as opened:
        opened.write(data)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_bytes(b"old ")
    return tmp_path / "old"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_line_ends_and_byte_order_marks(pack):
    data = pack("\ufeffa\r\nb\r\ufeffé\n\ufeff\nx\ufeffy".encode())
    assert read(io.BytesIO(data)) == "a\nb\né\n\nx\ufeffy"


def test_a_lone_mark_can_be_kept():
    data = "\ufeffa 0\n\ufeff 1\n\ufeffb 2\n".encode()
    assert decode_text("f", data, keep_lone_marks=True) == "a 0\n\ufeff 1\nb 2\n"


def test_encodings():
    assert read(io.BytesIO("é\r\n".encode("utf-16")), "utf-16") == "é\n"
    assert decode_text("f", b"\xe9", errors="surrogateescape") == "\udce9"
    with pytest.raises(ValueError, match="<BytesIO>, line 3: this is not UTF-8 text"):
        read(io.BytesIO(b"a\rb\r\n\xe9"))
    for name in ("klingon", "base64"):
        with pytest.raises(ValueError, match=r"\(encoding\) must name a text encoding"):
            read(io.BytesIO(b"a"), name)


def test_bad_gzip():
    with pytest.raises(ValueError, match="damaged or cut off"):
        read(io.BytesIO(gzip.compress(b"text")[:-3]))
    with pytest.raises(ValueError, match="over 100 times its size"):
        read(io.BytesIO(gzip.compress(bytes(1 << 20)) * 65))


def test_file_objects_stay_open_and_keep_their_place(old):
    with old.open("ab") as file:
        write(file)
        file.write(b"!")
    with old.open("rb") as file:
        file.seek(1)
        assert read(file) == "ld new!" and not file.closed


def test_unfit_file_objects(old):
    with old.open() as text, tempfile.NamedTemporaryFile("w") as wrapped:
        with pytest.raises(TypeError, match='binary mode, "rb"'):
            read(text)
        with pytest.raises(TypeError, match='binary mode, "wb"'):
            write(wrapped)
    with pytest.raises(TypeError, match="is open as text"):
        read(codecs.getreader("utf-8")(io.BytesIO(b"text")))
    with pytest.raises(ValueError, match=r"content in an io\.BytesIO"):
        read(b"\1\0\0\0")
    with old.open("rb") as file, pytest.raises(OSError, match=r"not open for this.*old"):
        write(file)
    with pytest.raises(ValueError, match="is a closed file"):
        read(file)
    with pytest.raises(TypeError, match="a file name or a binary file object, not int"):
        read(0)


@posix
@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_a_descriptor_is_written_where_it_stands(old, mode):
    with old.open(mode, buffering=0) as file:
        file.seek(0, os.SEEK_END)
        link = old.with_name("link")
        link.symlink_to(f"/dev/fd/{file.fileno()}")
        write(f"/dev/fd/{file.fileno()}")
        write(link)
        file.write(b"!")
    assert old.read_bytes() == b"old newnew!"


@posix
def test_a_descriptor_that_is_being_read_is_not_written(old):
    with old.open("rb") as file, pytest.raises(OSError, match="/dev/fd"):
        write(f"/dev/fd/{file.fileno()}")
    assert old.read_bytes() == b"old "


@posix
@pytest.mark.parametrize("name", ["old/", "missing/../old", "new/", "loop"])
def test_a_name_that_the_system_refuses_replaces_nothing(old, name):
    old.with_name("loop").symlink_to("loop")
    with pytest.raises(OSError, match=name):
        write(f"{old.parent}/{name}")
    assert old.read_bytes() == b"old " and sorted(os.listdir(old.parent)) == ["loop", "old"]


def test_a_read_only_file_is_not_replaced(old):
    old.chmod(0o444)
    with pytest.raises(OSError, match="Permission denied"):
        write(old)
    assert old.read_bytes() == b"old "


@posix
def test_a_private_file_is_private_while_it_is_written(old):
    old.chmod(0o600)
    with writing(str(old)) as file:
        assert os.stat(file.fileno()).st_mode & 0o777 == 0o600
