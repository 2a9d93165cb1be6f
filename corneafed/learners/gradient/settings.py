"""A recipe's settings for training networks."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from corneafed.common.plugin_loading import plugin_of
from corneafed.common.spec import OMIT_NONE, Spec
from corneafed.common.text import quote

_ALGORITHMS = ("fedavg", "fedprox", "fedadam")


class Training(Spec):
    """The `training` of a recipe: rounds, federated algorithm, local optimiser and schedule."""

    rounds: int = Field(10, ge=1, le=10_000)
    patience: int | None = Field(None, ge=1)  # stop after this many rounds with no better loss

    algorithm: str = "fedavg"  # a plug-in's is only a name here, since sites need not have it
    mu: float = Field(0.01, gt=0)  # fedprox: the pull towards the round's global weights
    server_rate: float = Field(0.001, gt=0)  # fedadam
    server_settings: Annotated[dict[str, float | str] | None, OMIT_NONE] = None  # a plug-in's

    epochs: int = Field(1, ge=1, le=1000)  # whole ones, so that an update covers every patient
    batch_size: int = Field(16, ge=1)
    optimiser: Literal["sgd", "adam", "adamw", "rmsprop"] = "adamw"
    learning_rate: float = Field(0.0005, gt=0)
    momentum: float = Field(0.9, ge=0, lt=1)  # sgd
    weight_decay: float = Field(0, ge=0)
    balance: Literal["weights", "smote"] = "weights"

    schedule: Literal["constant", "cosine", "plateau"] = "constant"
    plateau_rounds: int = Field(10, ge=0)
    plateau_factor: float = Field(0.1, gt=0, lt=1)

    @field_validator("algorithm")
    @classmethod
    def _is_an_algorithm(cls, name: str) -> str:
        if name not in _ALGORITHMS and not plugin_of(name):
            raise ValueError(f"{quote(name)} should be {', '.join(_ALGORITHMS)} or PLUGIN.NAME")
        return name

    @model_validator(mode="after")
    def _settings_have_a_use(self) -> Self:
        if self.server_settings and not plugin_of(self.algorithm):
            raise ValueError("`server_settings` is only for the `algorithm` of a plug-in")
        return self


class DPTraining(Spec):
    """The `private_training` of a recipe, which takes the place of `training` in a private job."""

    rounds: int = Field(5, ge=1, le=1000)
    steps: int = Field(4, ge=1, le=100)  # at each site in a round
    sampling: float = Field(0.25, ge=0.001, le=1)  # each patient's chance of being in a step
    clip: float = Field(0.7, gt=0, le=1000)  # the largest norm of a patient's gradient
    learning_rate: float = Field(4, gt=0)  # an upper limit: see `drift`
    drift: float = Field(0.33, gt=0)  # the rate is lowered to keep each weight's noise std at this
    whole_network: bool = False
