"""Binary files that are damaged, or that declare more data than they hold."""

import io
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from streamda.files.reader import read_recording
from tests.files.arrays import VALUES


def test_text_beyond_unicode_is_refused(npz):
    with pytest.raises(ValueError, match=r"not a readable \.npz file"):
        npz(features=VALUES, labels=np.full(4, 2**24, np.uint32).view("U1"))


def npy_header(shape, kind="<f4"):
    header = io.BytesIO()
    facts = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, facts)
    return header.getvalue()


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@pytest.mark.parametrize(
    "header",
    [
        npy_header((10**12, 384)),
        npy_header((10**5, 384)),
        npy_header((10**13, 0)),
        npy_header((10**13,), "<U0"),
    ],
    ids=["beyond memory", "beyond the file", "empty rows", "empty items"],
)
def test_a_declared_size_beyond_the_file_or_the_memory_is_refused(tmp_path, header, suffix):
    (tmp_path / "huge.npy").write_bytes(header)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("features.npy", header)
    with pytest.raises(ValueError, match=rf"huge\{suffix}: (it declares|not a readable)"):
        read_recording(tmp_path / f"huge{suffix}")


def test_a_small_sparse_matrix_of_absurd_shape_is_refused(tmp_path):
    savemat(tmp_path / "huge.mat", {"fts": sparse.csc_matrix((2 * 10**9, 10**4))})
    with pytest.raises(ValueError, match="it declares 160,000 GB"):
        read_recording(tmp_path / "huge.mat")


def test_a_parquet_footer_that_declares_absurd_rows_is_refused(tmp_path):
    path = tmp_path / "huge.parquet"
    pd.DataFrame(np.ones((77, 3)), columns=list("abc")).to_parquet(path)
    content = path.read_bytes()
    (length,) = struct.unpack("<I", content[-8:-4])
    # In Thrift's compact encoding, the next 64-bit field as 77, and as 2 ** 48.
    footer = content[-8 - length : -8].replace(b"\x16\x9a\x01", b"\x16" + b"\x80" * 7 + b"\x01")
    path.write_bytes(content[: -8 - length] + footer + struct.pack("<I", len(footer)) + b"PAR1")
    with pytest.raises(ValueError, match="it declares"):
        read_recording(path)


def test_a_mat_file_with_a_bad_type_code_costs_a_message_and_not_the_process(tmp_path):
    path = tmp_path / "gate.mat"
    savemat(path, {"fts": VALUES})
    tag = struct.pack("<II", 7, VALUES.nbytes)
    path.write_bytes(path.read_bytes().replace(tag, struct.pack("<II", 60_000, VALUES.nbytes)))
    with pytest.raises(ValueError, match=r"not a readable \.mat file"):
        read_recording(path)
