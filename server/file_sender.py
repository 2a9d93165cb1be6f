"""Sends files to the sites that lack them, one chunk in memory at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corneafed.common.errors import CorneafedError
from corneafed.common.files import sha256_of
from corneafed.common.progress import Progress
from corneafed.federation import file_transfer
from corneafed.federation.aggregator import exchange
from corneafed.federation.file_transfer import FileChunk, FileManifest, FileRef
from corneafed.federation.transport import Broadcast


@dataclass(frozen=True)
class FileSender:
    """Announces files in a manifest, then sends each site the chunks of those that it lacks."""

    broadcast: Broadcast
    progress: Progress

    def send_weights(self, run: str, nodes: Collection[int], files: Iterable[Path]) -> None:
        """Send files to the weights store of each site in `nodes`."""
        sources = {_file_ref(file): file for file in files}
        if sources:
            self._send(FileManifest(run=run, weights=tuple(sources)), sources, nodes, "weights")

    def send_results(self, run: str, nodes: Collection[int], files: Mapping[str, Path]) -> None:
        """Send files, by relative name, to the job's results folder at each site in `nodes`."""
        results = {name: _file_ref(file) for name, file in files.items()}
        sources = {ref: files[name] for name, ref in results.items()}
        if sources:
            self._send(FileManifest(run=run, results=results), sources, nodes, "results")

    def _send(
        self,
        manifest: FileManifest,
        sources: Mapping[FileRef, Path],
        nodes: Collection[int],
        what: str,
    ) -> None:
        lacking = defaultdict(set)
        for node, reply in exchange(self.broadcast, manifest, nodes):
            for sha256 in reply.lacking:
                lacking[sha256].add(node)
        if not (wanted := [ref for ref in sources if ref.sha256 in lacking]):
            return
        starts = [
            (each, offset)
            for each in wanted
            for offset in range(0, each.size, file_transfer.CHUNK_BYTES)
        ]
        with self.progress(f"Sending {what} to the sites", len(starts)) as advance:
            for ref, start in starts:
                count = min(file_transfer.CHUNK_BYTES, ref.size - start)
                data = np.fromfile(sources[ref], np.uint8, count, offset=start)
                chunk = FileChunk(sha256=ref.sha256, offset=start, content=data)
                list(exchange(self.broadcast, chunk, lacking[ref.sha256]))
                advance(1)
        for _, reply in exchange(self.broadcast, manifest, set().union(*lacking.values())):
            if reply.lacking:
                raise CorneafedError(f"The {what} did not reach {reply.site} intact.")


def _file_ref(file: Path) -> FileRef:
    return FileRef(sha256=sha256_of(file), size=file.stat().st_size)
