"""The training loop: AdamW with a one-cycle schedule, on a table held in tensors."""

from collections.abc import Callable, Generator
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from weald.dataset.dataset import Dataset
from weald.dataset.sampling import sample_rows
from weald.errors import InputError
from weald.neural.devices import has_fast_bfloat16
from weald.neural.inputs import UNKNOWN, Inputs
from weald.neural.objective import Objective
from weald.neural.params import NetworkParams
from weald.neural.torch_module import N_NOISE_PATTERNS, Module, tensor
from weald.runtime.progress import Progress

_WARM_UP = 0.25
_FIRST_RATE = 1 / 25  # Of the highest.
_MASKING = 1.0  # A category with n rows is replaced by UNKNOWN with a probability of about this over n.
_LEAST_MASKING = 0.002
_BLOCK = 8192
_STEPS_BETWEEN_CHECKS = 50
_DIVERGED = 100  # Times the loss of a constant guess, which is near 1 for numbers and a few classes.


def one_cycle(peak: float, n_steps: int) -> np.ndarray:
    """Each step's learning rate: up along half a cosine, and down along another."""
    along = (np.arange(n_steps) + 0.5) / n_steps
    rising = _FIRST_RATE + (1 - _FIRST_RATE) * np.sin(np.pi / 2 * along / _WARM_UP) ** 2
    falling = np.cos(np.pi / 2 * (along - _WARM_UP) / (1 - _WARM_UP)) ** 2
    return peak * np.where(along < _WARM_UP, rising, falling)


def _read(inputs: Inputs, features: np.ndarray) -> tuple[Tensor, np.ndarray]:
    numbers = np.empty((len(features), len(inputs.numbers) + len(inputs.flagged)), np.float32)
    for start in range(0, len(features), _BLOCK):
        numbers[start : start + _BLOCK] = inputs.scaled(features[start : start + _BLOCK])
    return torch.from_numpy(numbers), inputs.embedding_rows(features)


class Trainer:
    def __init__(
        self,
        training: Dataset,
        inputs: Inputs,
        objective: Objective,
        params: NetworkParams,
        device: torch.device,
        random: np.random.Generator,
    ) -> None:
        self.objective, self.params, self.device, self.random = objective, params, device, random
        self.half = has_fast_bfloat16(device)
        targets, weights = training.targets[:, 0], training.weights
        numbers, embedding_rows = _read(inputs, training.features)
        sample = numbers[sample_rows(len(numbers), 2000)]
        self.module = Module(inputs, sample, params.layers, params.dropout, objective.start, random)
        self.module.to(device, torch.float32)

        self.numbers, self.embedding_rows = numbers.to(device), torch.from_numpy(embedding_rows).to(device)
        self.targets = (
            torch.tensor(targets) if training.classes_per_target else tensor(objective.standard(targets))
        ).to(device)
        self.weights = None if weights is None else tensor(weights / weights.mean()).to(device)
        # Masking trains the vector for unseen categories, and keeps rare categories from being memorised.
        chances = np.empty(embedding_rows.shape, np.float32)
        for at, column in enumerate(embedding_rows.T):
            chances[:, at] = np.maximum(_MASKING / (_MASKING + 1 + np.bincount(column)), _LEAST_MASKING)[
                column
            ]
        self.chances = torch.from_numpy(chances).to(device)
        self.uniforms = tensor(random.random((N_NOISE_PATTERNS, embedding_rows.shape[1]))).to(device)
        self.total = torch.zeros((), dtype=torch.float32, device=device)

    def batches(self, rows: np.ndarray) -> Tensor:
        """One epoch: each batch's rows, and for each row a pattern that fixes its dropout and masking.

        Batches are of one size, and the first few rows come again to fill the last.
        """
        n_batches = self.n_batches(len(rows))
        order = np.resize(self.random.permutation(rows), (n_batches, max(2, ceil(len(rows) / n_batches))))
        patterns = self.random.integers(N_NOISE_PATTERNS, size=order.shape)
        return torch.from_numpy(np.stack([order, patterns], axis=1)).to(self.device)

    def n_batches(self, n_rows: int) -> int:
        return ceil(n_rows / self.params.batch_size)

    def stepper(self, after_backward: Callable[[], None] = lambda: None) -> Callable[[Tensor, float], None]:
        """A function that takes a step of AdamW on a batch at a rate, and adds its loss to `total`."""
        trained = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        decay = self.params.weight_decay
        optimizer = torch.optim.AdamW(trained, betas=(0.9, 0.99), weight_decay=decay, fused=True)

        def step(batch: Tensor, rate: float) -> None:
            optimizer.param_groups[0]["lr"] = rate
            loss = self._loss(batch[0], batch[1])
            loss.backward()
            after_backward()
            optimizer.step()
            optimizer.zero_grad()
            self.total += loss.detach()

        return step

    def _loss(self, rows: Tensor, patterns: Tensor) -> Tensor:
        hidden = self.uniforms.index_select(0, patterns) < self.chances.index_select(0, rows)
        embedding_rows = self.embedding_rows.index_select(0, rows).masked_fill_(hidden, UNKNOWN)
        last = self.module(self.numbers.index_select(0, rows), embedding_rows, patterns, self.half)
        objective, targets = self.objective, self.targets.index_select(0, rows)
        if objective.link.has_one_score:
            losses = functional.binary_cross_entropy_with_logits(
                last[:, 0], targets.float(), reduction="none"
            )
        elif objective.link.classes_per_target:
            losses = functional.cross_entropy(last, targets, reduction="none")
        else:
            output, values = objective.output, last[:, 0]
            if output.bounded:
                values = values.sigmoid() * (output.scale / objective.deviation) + objective.standard(
                    output.offset
                )
            losses = functional.mse_loss(values, targets, reduction="none")
        return (losses if self.weights is None else losses * self.weights.index_select(0, rows)).mean()

    def scorer(self, held: Dataset) -> Callable[[], float]:
        """A function that gives the loss on other rows. It avoids NumPy, whose threads would slow PyTorch's."""
        numbers, embedding_rows = _read(self.module.inputs, held.features)
        parts = (one.to(self.device).split(_BLOCK) for one in (numbers, torch.from_numpy(embedding_rows)))
        blocks = list(zip(*parts, strict=True))

        def score() -> float:
            self.module.eval()
            with torch.no_grad():
                last = torch.cat([self.module(*block) for block in blocks])
            self.module.train()
            return self.objective.loss(last.cpu().double().numpy(), held)

        return score

    def take_total(self) -> float:
        total = self.total.item()
        self.total.zero_()
        return total

    def cycle(
        self, rows: np.ndarray, epochs: int, task: str, after_backward: Callable[[], None] = lambda: None
    ) -> Generator[float, None, None]:
        """Trains through one cycle, and pauses after each epoch with the mean loss of its batches."""
        step, n_batches = self.stepper(after_backward), self.n_batches(len(rows))
        rates = one_cycle(self.params.learning_rate, epochs * n_batches).reshape(epochs, -1).tolist()
        with Progress(task, epochs * n_batches, verbose=self.params.verbose > 0) as progress:
            note = ""
            for epoch in range(epochs):
                for at, (batch, rate) in enumerate(zip(self.batches(rows), rates[epoch], strict=True), 1):
                    step(batch, rate)
                    progress.advance(1, note)
                    if at % _STEPS_BETWEEN_CHECKS == 0:
                        self.require_finite_loss(self.total.isfinite().item())
                loss = self.take_total() / n_batches
                self.require_finite_loss(loss < (_DIVERGED if epoch == epochs - 1 else np.inf))
                note = f"loss {loss:.4g} in epoch {epoch + 1}"
                yield loss

    def require_finite_loss(self, holds: object) -> None:
        if not holds:
            raise InputError(
                "Training diverged: the loss became NaN or huge. Lower learning_rate (now "
                f"{self.params.learning_rate:g}; find_learning_rate suggests one) or weight_decay."
            )
