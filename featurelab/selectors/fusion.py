"""Serial fusion: the columns of several extractors or selectors, side by side."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from featurelab.base.groups.origins import mark


class SerialFusion(FeatureUnion):
    """Concatenate what several transformers give. Fused extractors decode each image once.

    Parameters
    ----------
    transformer_list : list of (name, transformer)
    unique : bool
        Whether a column that several selectors keep appears once. False is the papers' plain
        concatenation.
    n_jobs, transformer_weights, verbose, verbose_feature_names_out
        As in `FeatureUnion`.
    """

    def __init__(
        self,
        transformer_list: list[tuple[str, Any]],
        *,
        unique: bool = True,
        n_jobs: int | None = None,
        transformer_weights: dict[str, float] | None = None,
        verbose: bool = False,
        verbose_feature_names_out: bool = True,
    ) -> None:
        super().__init__(
            transformer_list,
            n_jobs=n_jobs,
            transformer_weights=transformer_weights,
            verbose=verbose,
            verbose_feature_names_out=verbose_feature_names_out,
        )
        self.unique = unique

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit every transformer, and return the fused columns."""
        fitted: Self = self.fit(X, y, **params)
        return fitted.transform(X)

    def transform(self, X: Any) -> Any:
        """Return the fused columns."""
        names, parts = zip(*self._parts(), strict=True)
        if not self.transformer_weights and all(isinstance(p, SelectorMixin) for p in parts):
            return self._take(X, parts)
        together = {getattr(type(part), "transform_together", None) for part in parts}
        if len(together) == 1 and (transform_all := together.pop()):
            outputs = transform_all(parts, X)
        else:
            outputs = [part.transform(X) for part in parts]
        weights = self.transformer_weights or {}
        pieces = []
        for name, output, new in zip(names, outputs, self._new_columns(), strict=True):
            output = output.tocsr() if sparse.issparse(output) else np.asarray(output)
            output = output if new is None else output[:, new]
            pieces.append(output * weights[name] if name in weights else output)
        if any(map(sparse.issparse, pieces)):
            return sparse.hstack(pieces, format="csr")
        marks = [part.memorised(X) for part in parts if hasattr(part, "memorised")]
        return mark(np.hstack(pieces), np.any(marks, axis=0))

    def _take(self, X: Any, selectors: Sequence[Any]) -> Any:
        """Check X once and gather once, since those are all that a selector's transform does."""
        columns = np.concatenate([selector.get_support(indices=True) for selector in selectors])
        if self.unique:
            columns = columns[_is_first(columns)]
        finite = not all(get_tags(selector).input_tags.allow_nan for selector in selectors)
        X = validate_data(
            selectors[0], X, reset=False, dtype=None, accept_sparse="csr", ensure_all_finite=finite
        )
        return X[:, columns] if sparse.issparse(X) else X.take(columns, axis=1)

    @property
    def keep_(self) -> NDArray[np.intp]:
        """The indices, in the plain concatenation, of the columns that are kept."""
        kept = [
            np.ones(len(part.get_feature_names_out()), bool) if new is None else new
            for (_, part), new in zip(self._parts(), self._new_columns(), strict=True)
        ]
        return np.flatnonzero(np.concatenate(kept))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """Name each column after the first transformer that gives it."""
        names = []
        for (label, part), new in zip(self._parts(), self._new_columns(), strict=True):
            own = part.get_feature_names_out(input_features)
            prefix = f"{label}__" if self.verbose_feature_names_out else ""
            names += [f"{prefix}{name}" for name in (own if new is None else own[new])]
        return np.array(names, dtype=object)

    def _parts(self) -> list[tuple[str, Any]]:
        unchanged = FunctionTransformer(feature_names_out="one-to-one")
        return [
            (name, unchanged if part == "passthrough" else part)
            for name, part in self.transformer_list
            if part != "drop"
        ]

    def _new_columns(self) -> list[NDArray[np.bool_] | None]:
        """Tell, for each selector's columns, which no earlier selector keeps. None means all."""
        taken = np.arange(0)
        new: list[NDArray[np.bool_] | None] = []
        for _, part in self._parts():
            if self.unique and hasattr(part, "get_support"):
                start, taken = len(taken), np.r_[taken, part.get_support(indices=True)]
                new.append(_is_first(taken)[start:])
            else:
                new.append(None)
        return new


def _is_first(columns: NDArray) -> NDArray[np.bool_]:
    first = np.zeros(len(columns), dtype=bool)
    first[np.unique(columns, return_index=True)[1]] = True
    return first
