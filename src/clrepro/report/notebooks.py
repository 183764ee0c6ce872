"""Execute a notebook with papermill, in this environment's Python."""

import os
import tempfile
import uuid
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from clrepro.errors import UserError
from clrepro.files import write_bytes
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


def keep_outputs(executed: Path, notebook: Path) -> None:
    """Put a run's outputs in the notebook itself, less all that would differ in the next run."""
    page = nbformat.read(notebook, 4)
    ran = [
        c for c in nbformat.read(executed, 4).cells if "injected-parameters" not in c.metadata.tags
    ]
    pairs = [pair for pair in zip(page.cells, ran, strict=True) if pair[0].cell_type == "code"]
    for count, (cell, done) in enumerate(pairs, 1):
        cell.execution_count, cell.outputs = count, []
        for output in done.outputs:
            if output.output_type == "execute_result":
                output.execution_count = count
            if output.output_type == "stream":
                output.text = output.text.replace("build/published/", "")
                if output.name == "stderr" or "\r" in output.text:  # a progress bar
                    continue
                if cell.outputs and cell.outputs[-1].output_type == "stream":
                    output.text = cell.outputs.pop().text + output.text
            cell.outputs.append(output)
    write_bytes(notebook, f"{nbformat.writes(page)}\n".encode())
