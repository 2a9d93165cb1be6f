"""An example plug-in for corneafed: a task, an encoder, a device reader and a server optimiser."""

import json

import numpy as np

from corneafed import plugins


class Hyperaemia(plugins.SheetTask):
    """Its recipes are the YAML files beside this one."""

    name = "redeye.hyperaemia"
    title = "Conjunctival hyperaemia"
    caution = "This is an example. It has not been tried on real eyes."
    columns = {"photo": plugins.Picture("Photograph of the eye")}
    targets = (plugins.Target(name="hyperaemia", classes={"absent": "White", "present": "Red"}),)


class Redness(plugins.ImageEncoder):
    """Red's share of the light, in each cell of a grid."""

    kind = "redeye.redness"

    cells: int = 2  # a field is a key of the recipe

    def extract(self, images, resources):
        pixels = np.stack([image.pixels(16 * self.cells) for image in images]) + 1.0
        share = pixels[..., 0] / pixels.sum(axis=-1)
        cells = share.reshape(len(images), self.cells, 16, self.cells, 16).mean(axis=(2, 4))
        return cells.reshape(len(images), -1)


class JsonExams(plugins.ExamFileReader):
    """A made-up tomographer, which writes a JSON file for each exam, with thickness in mm."""

    name = "redeye.json_exams"

    def values(self, file, settings):
        exam = json.loads(file.read_bytes())
        return {"kmax": exam["steepest"], "thinnest": 1000 * exam["thinnest"]}


class Momentum(plugins.ServerOptimiser):
    """Federated averaging with momentum at the coordinator."""

    name = "redeye.momentum"

    beta: float = 0.9

    def step(self, change, state):
        velocity = change + self.beta * state[0] if state else change
        return velocity, (velocity,)


# Each picture and file is read by itself, so the plug-in may be used with differential privacy.
PLUGIN = plugins.Plugin(Hyperaemia, Redness, JsonExams, Momentum, private=True)
