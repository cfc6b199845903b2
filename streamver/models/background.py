"""The background model: everything that `train` makes and the engine needs, in one file."""

import os
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from ..dsp.arrays import Floats, Pcm
from ..dsp.frontend import FrontEnd
from ..errors import ModelError
from ..io import archive
from ..io.archive import Arrays, nest, under
from ..settings import FrontEndSettings, ModelSettings
from .adaptation import Adaptation, Eigenchannels, Model
from .calibration import Calibration
from .constants import Constants
from .migration import fingerprint, model_from_format_1
from .quality import QualityModel
from .tree import Tree
from .voiceprint import Network

VERSION = 2
DATA = Path(__file__).parents[1] / "data"
BUNDLED = DATA / "background.npz"
BUNDLED_WITH_0_2 = DATA / "background-0.2.npz"


def probe_speech() -> Pcm:
    """A few seconds of a synthetic voice, as bare samples so that no decoder need be loaded."""
    speech: Pcm = np.load(DATA / "probe.npy")
    return speech


class Header(msgspec.Struct, frozen=True):
    """The part of a model file that is not arrays."""

    frontend: FrontEndSettings
    model: ModelSettings
    constants: Constants
    calibration: Calibration | None = None
    credits: str = ""


@dataclass(frozen=True)
class Background:
    """A header and arrays, grouped by the part of the engine that they belong to."""

    header: Header
    arrays: Arrays

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """Read a file from `train`, or the bundled one."""
        path = Path(path or BUNDLED)
        readers = {1: model_from_format_1, VERSION: archive.as_stored}
        background = cls(*archive.load(path, Header, readers))
        try:
            background._check_shapes()
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ModelError(f"{path} is not a whole background model: {error}") from error
        return background

    def save(self, path: Path) -> None:
        """Write the file."""
        archive.save(path, VERSION, self.header, self.arrays, mode=0o644)

    def adding(self, part: str, arrays: Arrays) -> Self:
        """Return this model with one more part."""
        return type(self)(self.header, self.arrays | nest(part, arrays))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a score; calibrations and caches are keyed to it."""
        # By way of JSON, so that 40 and 40.0 count as the same setting, as they will once saved.
        header = msgspec.json.decode(msgspec.json.encode(self.header), type=Header)
        chosen = [header.frontend, header.model, header.constants]
        return fingerprint(msgspec.json.decode(msgspec.json.encode(chosen)), self.arrays)

    @cached_property
    def frontend(self) -> FrontEnd:
        """The front end that this model was trained with."""
        return FrontEnd(self.header.frontend, **under("frontend", self.arrays))

    @cached_property
    def tree(self) -> Tree:
        """The universal background T-BAGMM."""
        return Tree(**under("tree", self.arrays))

    @cached_property
    def eigenchannels(self) -> Eigenchannels | None:
        """How doors move a model, if that was trained."""
        arrays = under("eigenchannels", self.arrays)
        as_floats = {name: array.astype(np.float32) for name, array in arrays.items()}
        return Eigenchannels(**as_floats) if arrays else None

    @cached_property
    def adaptation(self) -> Adaptation:
        """How a speaker's model follows from the tree."""
        return Adaptation(self.tree, self.header.model, self.eigenchannels)

    @cached_property
    def network(self) -> Network | None:
        """The voiceprint's network, if that was trained."""
        arrays = under("voiceprint", self.arrays)
        return Network.from_arrays(arrays) if arrays else None

    @cached_property
    def quality(self) -> QualityModel | None:
        """What an enrolment's spectrum says about its channel, if that was trained."""
        arrays = under("quality", self.arrays)
        return QualityModel(**arrays) if arrays else None

    @cached_property
    def cohort(self) -> list[Model]:
        """The impostor models that T-norm compares with."""
        stacked = under("cohort", self.arrays)
        return [dict(zip(stacked, row, strict=True)) for row in zip(*stacked.values(), strict=True)]

    def affinities(self, model: Model) -> Floats:
        """The cosines between supervectors: what the cohort's speech would score on `model`.

        Only eigenchannels give supervectors the common length that this relies on.
        """
        assert self.eigenchannels
        weighted = (model["offsets"] * self.tree.leaf_weights[:, None]).ravel()
        products = [
            np.einsum("n,n", weighted, own["offsets"].ravel()) * own["step"] for own in self.cohort
        ]
        cosines: Floats = np.array(products) * model["step"] / self.eigenchannels.length**2
        return cosines

    def _check_shapes(self) -> None:
        """Kernels do not check bounds, so a file must not be able to send them astray."""
        settings, tree = self.header.frontend, self.tree
        n_nodes, n_dims = len(tree.left), settings.coefficients * (settings.deltas + 1)
        sizes = [settings.bands, settings.coefficients, settings.coefficients, n_dims]
        vectors = [getattr(self.frontend, field.name) for field in fields(FrontEnd)[1:5]]
        parents = np.flatnonzero(tree.left)
        sound = (
            [vector.shape for vector in vectors] == [(size,) for size in sizes]
            and tree.means.shape == tree.variances.shape == (n_nodes, n_dims)
            and tree.weights.shape == (n_nodes,)
            and min(tree.variances.min(), tree.weights.min()) > 0
            and np.array_equal(np.sort(tree.left[parents]), np.arange(1, n_nodes, 2))
            and n_nodes % 2 == 1
            and (tree.left[parents] > parents).all()
            and len(self.cohort) >= 2
            and self._other_parts_fit()
        )
        if not sound:
            raise ValueError("its parts do not fit together")

    def _other_parts_fit(self) -> bool:
        tree, n_models = self.tree, len(self.cohort)
        size, directions = (
            len(tree.leaves) * tree.means.shape[1],
            self.arrays.get("eigenchannels/directions", ()),
        )
        shapes = {
            "cohort/offsets": (n_models, *tree.means.shape),
            "cohort/variances": (n_models, *tree.means.shape),
            "cohort/step": (n_models,),
            "affinity/mean": (n_models,),
            "affinity/deviation": (n_models,),
            "eigenchannels/centre": (size,),
            "eigenchannels/directions": (len(directions), size),
            "eigenchannels/length": (),
        }
        if self.header.model.speaker == "gmm":  # its models are trees of their own
            del shapes["cohort/variances"]
        fit = all(
            self.arrays[name].shape == shapes[name] for name in shapes.keys() & self.arrays.keys()
        )
        fit &= not self.quality or self.quality.fits()
        return fit and (not self.network or self.network.fits(self.header.frontend.bands))
