"""The linear models behind tasks' baselines."""

import numpy as np
import pandas as pd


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
    return pd.DataFrame({"score": RidgeCV(np.logspace(-1, 3, 9)).fit(seen, target).predict(unseen)})
