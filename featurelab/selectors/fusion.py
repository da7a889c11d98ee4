"""Serial fusion: the columns of several extractors or selectors, side by side."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from featurelab.base.groups.origins import carry
from featurelab.selectors.selector import SearchSelector


class SerialFusion(FeatureUnion):
    """Concatenate what several transformers give. Fused extractors decode each image once.

    Parameters
    ----------
    transformer_list : list of (str, transformer)
        The parts, each with a name. A part may be "drop" or "passthrough".
    unique : bool, default=True
        Whether a column that several selectors keep appears once. False is the papers' plain
        concatenation.
    complement : bool, default=True
        Whether each search looks for what the selectors before it lack, instead of choosing much
        the same columns again. The parts are then fitted in turn. It needs `unique`.
    n_jobs : int, default=None
        Processes that fit the parts, unless they are fitted in turn.
    transformer_weights : dict, default=None
        A factor for each named part's columns.
    verbose : bool, default=False
        Print how long each part took to fit.
    verbose_feature_names_out : bool, default=True
        Whether each column's name starts with its part's.

    Attributes
    ----------
    keep_ : ndarray of int
        The indices, in the plain concatenation, of the columns that are kept.
    named_transformers : Bunch
        The parts, by name.

    See Also
    --------
    sklearn.pipeline.FeatureUnion : The plain concatenation.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.feature_selection import SelectKBest
    >>> from featurelab.selectors import SerialFusion
    >>> fusion = SerialFusion([("one", SelectKBest(k=1)), ("two", SelectKBest(k=2))])
    >>> fusion.fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    transformer_list: list[tuple[str, Any]]

    def __init__(
        self,
        transformer_list: list[tuple[str, Any]],
        *,
        unique: bool = True,
        complement: bool = True,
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
        self.complement = complement

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit every transformer to `X` and `y`. `params` reach them as in `FeatureUnion`."""
        later = [part for _, part in self._parts()[1:]]
        if not (
            self.unique and self.complement and any(isinstance(p, SearchSelector) for p in later)
        ):
            return super().fit(X, y, **params)
        self._validate_transformers()
        self._validate_transformer_weights()
        routed = None
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
        taken, parts = None, dict(self._parts())
        for name, part in parts.items():
            arguments = dict(params if routed is None else routed[name]["fit"])
            if isinstance(part, SearchSelector):
                arguments["beside"] = taken
            part.fit(X, y, **arguments)
            if hasattr(part, "get_support"):
                taken = part.get_support() if taken is None else taken | part.get_support()
        self.transformer_list = [
            (name, parts.get(name, old)) for name, old in self.transformer_list
        ]
        return self

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit every transformer, and return the fused columns."""
        fitted: Self = self.fit(X, y, **params)
        return fitted.transform(X)

    def transform(self, X: Any) -> Any:
        """Return the fused columns."""
        names, parts = zip(*self._parts(), strict=True)
        if not self.transformer_weights and all(isinstance(p, SelectorMixin) for p in parts):
            return carry(self._take(X, parts), X)
        together = {getattr(type(part), "transform_together", None) for part in parts}
        if len(together) == 1 and (transform_all := together.pop()):
            outputs = transform_all(parts, X)
        else:
            outputs = [part.transform(X) for part in parts]
        weights = self.transformer_weights or {}
        pieces = []
        for name, output, new in zip(names, outputs, self._new_columns(), strict=True):
            output = output.tocsr() if sparse.issparse(output) else np.asarray(output)
            pieces.append(output[:, new] * weights[name] if name in weights else output[:, new])
        if any(map(sparse.issparse, pieces)):
            return sparse.hstack(pieces, format="csr")
        return carry(np.hstack(pieces), *outputs)

    def _take(self, X: Any, selectors: Sequence[Any]) -> Any:
        """Check X once and gather once, since those are all that a selector's transform does."""
        columns = np.concatenate([part.get_support(indices=True) for part in selectors])[self.keep_]
        finite = not all(get_tags(selector).input_tags.allow_nan for selector in selectors)
        X = validate_data(
            selectors[0], X, reset=False, dtype=None, accept_sparse="csr", ensure_all_finite=finite
        )
        return X[:, columns] if sparse.issparse(X) else X.take(columns, axis=1)

    @property
    def keep_(self) -> NDArray[np.intp]:
        """The indices, in the plain concatenation, of the columns that are kept."""
        kept = [
            np.ones(len(part.get_feature_names_out()), bool) if isinstance(new, slice) else new
            for (_, part), new in zip(self._parts(), self._new_columns(), strict=True)
        ]
        return np.flatnonzero(np.concatenate(kept))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """Name each column after the first transformer that gives it."""
        names = []
        for (label, part), new in zip(self._parts(), self._new_columns(), strict=True):
            prefix = f"{label}__" if self.verbose_feature_names_out else ""
            names += [f"{prefix}{name}" for name in part.get_feature_names_out(input_features)[new]]
        return np.array(names, dtype=object)

    def _parts(self) -> list[tuple[str, Any]]:
        unchanged = FunctionTransformer(feature_names_out="one-to-one")
        return [
            (name, unchanged if part == "passthrough" else part)
            for name, part in self.transformer_list
            if part != "drop"
        ]

    def _new_columns(self) -> Iterator[NDArray[np.bool_] | slice]:
        """Yield, for each part, which of its columns no earlier selector keeps."""
        taken = np.False_
        for _, part in self._parts():
            if hasattr(part, "get_support"):
                support = part.get_support()
                yield (support & ~taken)[support]
                taken |= support & self.unique
            else:
                yield slice(None)
