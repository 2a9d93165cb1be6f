"""Relief's time and memory at one site, which grow with the square of its photos.

python -m benchmarks.relief

The ulcer `paper` recipe asks for it once for each member and target, so six times.
"""

import time
import tracemalloc

import numpy as np

from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.learners.closed_form.moments import SumForScaler
from corneafed.learners.selection.relief import Relief
from tests.support import CLASSES, TARGET, Federation, columns, make_cases

FEATURES = 1000  # the logits of ResNet-101

if __name__ == "__main__":
    rng, encoder = np.random.default_rng(0), columns(FEATURES)
    for photos in (500, 5000):
        cases = make_cases(rng.normal(size=(photos, FEATURES)), rng.choice(CLASSES, photos))
        aggregator = Federation([cases]).aggregator
        suppress_small_cells(aggregator, [TARGET], encoder.inputs(), minimum=1)
        scaler = aggregator.sum(SumForScaler(encoder=encoder))
        tracemalloc.start()
        start = time.process_time()
        merits = aggregator.sum(Relief(encoder=encoder, scaler=scaler, target=TARGET.name))
        seconds, (_, peak) = time.process_time() - start, tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert merits is not None
        print(f"{photos} photos: {seconds:.1f} s of CPU, {peak / 1e6:.0f} MB more")
