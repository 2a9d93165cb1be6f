"""The networks, their data, and plain PyTorch loops over them."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import models, transforms

BATCH, SIZE = 32, 224
IMAGENET_WEIGHTS = "resnet18.a1_in1k"


@dataclass(frozen=True)
class StockProblem:
    """The names of a task's images, and the classes of its targets."""

    images: list[str]
    classes: dict[str, list[str]]  # by target

    @classmethod
    def load(cls, file: str) -> Self:
        return cls(**json.loads(Path(file).read_text()))

    @property
    def widths(self) -> list[int]:
        return [len(classes) for classes in self.classes.values()]


class ImageDataset(Dataset):
    """One image of each exam in an export, with its class index for each target."""

    def __init__(
        self, folder: Path, problem: StockProblem, image_name: str, *, flips: bool
    ) -> None:
        with (folder / "cases.csv").open(encoding="utf-8-sig", newline="") as sheet:
            rows = list(csv.DictReader(sheet))
        self.files = [folder / row[image_name] for row in rows]
        self.labels = torch.tensor(
            [
                [names.index(row[target]) for target, names in problem.classes.items()]
                for row in rows
            ]
        )
        self.transform = transforms.Compose(
            [
                transforms.Resize((SIZE, SIZE)),
                transforms.RandomHorizontalFlip(0.5 if flips else 0),
                transforms.ToTensor(),
                transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
            ]
        )

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.transform(Image.open(self.files[index]).convert("RGB")), self.labels[index]


def networks(problem: StockProblem) -> nn.ModuleDict:
    """A ResNet-18 for each image. Its last layer holds all targets' heads side by side."""
    outputs = sum(problem.widths)
    return nn.ModuleDict({name: models.resnet18(num_classes=outputs) for name in problem.images})


def pretrained_networks(problem: StockProblem) -> nn.ModuleDict:
    import timm  # only the server pays for this import

    torch.manual_seed(0)
    members = networks(problem)
    for member in members.values():
        source = timm.create_model(
            IMAGENET_WEIGHTS, pretrained=True, num_classes=sum(problem.widths)
        )
        member.load_state_dict(source.state_dict())
    return members


def train(
    members: nn.ModuleDict, problem: StockProblem, folder: Path, rate: float, seed: int
) -> int:
    """One epoch of each member. Returns the number of exams."""
    torch.manual_seed(seed)
    for image_name, member in members.train().items():
        examples = ImageDataset(folder, problem, image_name, flips=True)
        optimizer = torch.optim.AdamW(member.parameters(), lr=rate)
        for images, labels in DataLoader(examples, batch_size=BATCH, shuffle=True):
            heads = member(images).split(problem.widths, dim=1)
            sum(map(nn.functional.cross_entropy, heads, labels.T)).backward()
            optimizer.step()
            optimizer.zero_grad()
    return len(examples)


@torch.no_grad()
def predict(
    members: nn.ModuleDict, problem: StockProblem, folder: Path
) -> dict[str, list[list[float]]]:
    """For each target, the mean of the members' probabilities."""
    votes = []
    for image_name, member in members.eval().items():
        loader = DataLoader(
            ImageDataset(folder, problem, image_name, flips=False), batch_size=BATCH
        )
        logits = torch.cat([member(images) for images, _ in loader]).float()
        votes.append([head.softmax(dim=1) for head in logits.split(problem.widths, dim=1)])
    return {
        target: torch.stack(heads).mean(dim=0).tolist()
        for target, *heads in zip(problem.classes, *votes, strict=True)
    }
