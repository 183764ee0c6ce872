"""Execute a notebook with papermill, in this environment's Python."""

import os
import tempfile
import uuid
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from clrepro.errors import UserError
from clrepro.paths import project_root


class OwnKernel(AsyncKernelManager):
    """Ignores installed kernel specs: one named python3 may belong to another environment."""

    def __init__(self, **options: Any) -> None:
        if os.name == "posix":  # a private socket: no open port, and no race for one
            socket = Path(tempfile.gettempdir(), f"clrepro-{uuid.uuid4().hex[:8]}")
            options |= {"transport": "ipc", "ip": str(socket)}
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)


def execute(notebook: Path, executed: Path, **parameters: str) -> None:
    executed.parent.mkdir(parents=True, exist_ok=True)
    try:
        papermill.execute_notebook(
            notebook,
            executed,
            parameters,
            kernel_name="python3",
            kernel_manager_class=OwnKernel,
            cwd=project_root(),
            progress_bar=False,
            request_save_on_cell_execute=False,
            # Jupyter interrupts a kernel to shut it down, which a busy one logs as an error.
            extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
        )
    except papermill.PapermillExecutionError as error:
        raise UserError(
            f"{notebook.name} failed in cell {error.exec_count}: {error.ename}: {error.evalue}\n"
            f"{executed} shows where."
        ) from None
