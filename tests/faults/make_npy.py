"""Has NumPy write the files in npy/, and says in expected.json what the readable ones hold."""

import json
import zlib
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "npy"
DTYPES = {
    "bool": "?",
    "u8": "u1",
    "u16": "u2",
    "u32": "u4",
    "u64": "u8",
    "i8": "i1",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "c64": "c8",
    "c128": "c16",
}
MATRIX = np.arange(6, dtype="f4").reshape(2, 3)


def main():
    for name, code in DTYPES.items():
        np.save(FOLDER / name, MATRIX.astype(code))
    np.save(FOLDER / "scalar", np.float32(7))
    np.save(FOLDER / "empty", np.zeros((0, 4), "f4"))
    for major in (2, 3):
        with (FOLDER / f"version_{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, MATRIX, version=(major, 0))

    unreadable = {
        "transposed": MATRIX.T,
        "big_endian": MATRIX.astype(">f4"),
        "strings": np.array(["a"]),
        "objects": np.array([None]),
        "records": np.zeros(1, [("x", "f4")]),
        "appended": MATRIX,
    }
    for name, array in unreadable.items():
        np.save(FOLDER / name, array)
    with (FOLDER / "appended.npy").open("ab") as file:
        np.save(file, MATRIX)

    names = {np.dtype(code): name for name, code in DTYPES.items()}
    lines = []
    for path in sorted(FOLDER.glob("*.npy")):
        if path.stem not in unreadable:
            array = np.load(path)
            crc32 = f"{zlib.crc32(array.tobytes()):08x}"
            entry = {"dtype": names[array.dtype], "shape": array.shape, "crc32": crc32}
            lines.append(f'"{path.stem}": {json.dumps(entry)}')
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
