"""The linear models behind tasks' baselines."""

import numpy as np
import pandas as pd

_PENALTIES = np.logspace(-1, 5, 13)


def design_matrices(train: pd.DataFrame, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Impute, scale and one-hot encode both tables, by what `train` alone holds."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numeric = train.select_dtypes("number").columns.tolist()
    text = {name: "" for name in train if name not in numeric}
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    encoder = make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), numeric),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), list(text)),
    )
    return encoder.fit_transform(train.fillna(text)), encoder.transform(new.fillna(text))


def ridge_scores(target: pd.Series, inputs: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Predict a `score` for each of `new` by ridge regression; with no columns, the median."""
    from sklearn.linear_model import RidgeCV

    if inputs.columns.empty:
        return pd.DataFrame({"score": np.full(len(new), target.median())})
    seen, unseen = design_matrices(inputs, new)
    return pd.DataFrame({"score": RidgeCV(_PENALTIES).fit(seen, target).predict(unseen)})


def ridge_shares(labels: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Predict many columns of 0 and 1 by ridge regression; with no inputs, their prevalences.

    One decomposition serves all the targets that lack the same labels, where logistic regression
    would take hours over hundreds. The results rank patients, and may stray outside 0 to 1.
    """
    from sklearn.linear_model import RidgeCV

    values = labels.to_numpy(float)
    shares = np.tile(labels.mean().fillna(0), (len(new), 1))
    if not inputs.columns.empty:
        seen, unseen = design_matrices(inputs, new)
        patterns, pattern_of = np.unique(~np.isnan(values.T), axis=0, return_inverse=True)
        for number, rows in enumerate(patterns):
            if rows.sum() > 1:
                model = RidgeCV(_PENALTIES, alpha_per_target=True)
                model.fit(seen[rows], values[rows][:, pattern_of == number])
                shares[:, pattern_of == number] = model.predict(unseen).reshape(len(new), -1)
    return pd.DataFrame(shares, columns=labels.columns)
