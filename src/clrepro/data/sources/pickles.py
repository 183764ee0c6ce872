"""Read a pickle of containers and NumPy arrays without letting it run code."""

import pickle
from pathlib import Path
from typing import Any

ALLOWED = {
    ("_codecs", "encode"),  # how Python 3 stores bytes in protocol 2
    ("collections", "OrderedDict"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # renamed in NumPy 2
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return super().find_class(module, name)


def read_data_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        # latin1 keeps the bytes of arrays that Python 2 wrote.
        return _DataUnpickler(file, encoding="latin1").load()
