"""Band powers to cepstra: MFCC (thesis 5.2.2) or perceptual linear prediction."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ..settings import FrontEndSettings
from .arrays import Floats
from .filterbank import band_edges
from .kernel import kernel

Transform = Callable[[Floats], Floats]  # (n_frames, n_bands) -> (n_frames, n_coefficients)


@cache
def cepstral_transform(settings: FrontEndSettings) -> Transform:
    """The stateless transform that `settings` ask for."""
    n_filters = settings.bands // settings.bands_per_filter
    pooling = np.eye(n_filters, dtype=np.float32).repeat(settings.bands_per_filter, axis=0)
    terms = np.outer(np.arange(n_filters) + 0.5, np.arange(settings.coefficients))
    cosines = np.cos(np.pi / n_filters * terms)
    transform = {"mfcc": _mfcc, "plp": _plp}[settings.cepstrum](settings, pooling, cosines)
    return partial(_with_log_energy, transform) if settings.log_energy else transform


def _mfcc(settings: FrontEndSettings, pooling: Floats, cosines: Floats) -> Transform:
    basis = (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)
    return lambda powers: np.log(powers.dot(pooling)).dot(basis)


def _plp(settings: FrontEndSettings, pooling: Floats, cosines: Floats) -> Transform:
    """Equal loudness, a cube root, then the cepstrum of an all-pole fit (Hermansky 1990)."""
    squared = band_edges(settings)[1:-1, None] ** 2
    loudness = (squared / (squared + 1.6e5)) ** 2 * (squared + 1.44e6) / (squared + 9.61e6)
    weights, lags = pooling * loudness, cosines / len(cosines)
    return lambda powers: _all_pole_cepstra(np.cbrt(powers @ weights) @ lags)


def _with_log_energy(transform: Transform, powers: Floats) -> Floats:
    cepstra = transform(powers)
    cepstra[:, 0] = np.log(powers.sum(1))
    return cepstra


@kernel
def _levinson(autocorrelation: Floats) -> tuple[Floats, float]:
    """Solve for a in x[n] ~ sum_k a[k] x[n - k]; also return the error's power."""
    a, error = np.zeros(len(autocorrelation)), autocorrelation[0]
    for order in range(1, len(a)):
        explained = (a[1:order] * autocorrelation[order - 1 : 0 : -1]).sum()
        a[order] = (autocorrelation[order] - explained) / error
        a[1:order] = a[1:order] - a[order] * a[order - 1 : 0 : -1]
        error *= 1 - a[order] ** 2
    return a, error


@kernel
def _all_pole_cepstra(autocorrelations: Floats) -> Floats:
    """c[0] = log(error), c[n] = a[n] + sum_{k<n} (k / n) c[k] a[n - k]."""
    cepstra = np.empty(autocorrelations.shape, np.float32)
    for t in range(len(cepstra)):
        a, error = _levinson(autocorrelations[t])
        cepstra[t, 0] = np.log(error)
        for n in range(1, len(a)):
            cepstra[t, n] = a[n]
            for k in range(1, n):
                cepstra[t, n] += k / n * cepstra[t, k] * a[n - k]
    return cepstra
