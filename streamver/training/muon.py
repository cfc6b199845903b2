"""Muon (Jordan et al., 2024). It trains the recogniser in fewer steps than Adam does."""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.95
_N_ITERATIONS, _POLYNOMIAL = 4, (3.4445, -4.775, 2.0315)


class Muon:
    """Nesterov momentum, with the singular values of each layer's update set to about one."""

    def __init__(self, weights: Sequence[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        self._weights, self._weight_decay, self._dtype = weights, weight_decay, dtype
        self._momenta = [torch.zeros_like(own) for own in weights]

    def step(self, rate: float) -> None:
        """Follow the gradients that the weights hold."""
        for weights, momentum in zip(self._weights, self._momenta, strict=True):
            if weights.grad is not None:
                update = weights.grad.lerp(momentum.lerp_(weights.grad, 1 - _MOMENTUM), _MOMENTUM)
                update = orthogonalised(update.flatten(1).to(self._dtype)).view(weights.shape)
                weights.detach().mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration: X = a X + (b G + c G G) X, where G = X X'."""
    a, b, c = _POLYNOMIAL
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-7)
    for _ in range(_N_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
