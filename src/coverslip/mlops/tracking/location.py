"""Where runs and models are kept. For a local store this needs no MLflow, which is slow to load."""

import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

HASH_TAG = "model_hash"
_LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
)


def sqlite_uri(path: Path) -> str:
    """Make a SQLite URI. The path is escaped, as SQLAlchemy decodes it and ends it at a `?`."""
    return "sqlite:///" + re.sub("[%?#]", lambda mark: quote(mark[0]), str(path))


@dataclass(frozen=True)
class Location:
    """`mlflow.db` and `mlartifacts/` in a project, unless `MLFLOW_TRACKING_URI` names a store."""

    home: Path
    configured: str | None = None

    @classmethod
    def of(cls, home: Path) -> Location:
        uri = os.environ.get("MLFLOW_TRACKING_URI")
        return cls(home, None if uri == cls(home).uri else uri or None)

    @property
    def database(self) -> Path:
        return self.home / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.home / "mlartifacts"

    @property
    def state(self) -> Path:
        """The folder for locks and local copies of models."""
        return self.home / ".coverslip"

    @property
    def uri(self) -> str:
        return self.configured or sqlite_uri(self.database)

    def __str__(self) -> str:
        return re.sub(r"//[^/]*@", "//", self.configured) if self.configured else self.uri

    def follow_move(self) -> None:
        """Point a local store at its own artifacts, after the project was moved or copied."""
        if self.configured or not self.database.exists():
            return
        with closing(sqlite3.connect(self.database, timeout=30)) as database, database:
            found = database.execute("SELECT artifact_location FROM experiments").fetchall()
            roots = {match[1] for (at,) in found if (match := re.match(r"(.*/mlartifacts)/", at))}
            for old in roots - {self.artifacts.as_uri()}:
                for table, column in _LOCATION_COLUMNS:
                    database.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                        f" WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": old, "new": self.artifacts.as_uri()},
                    )

    def holds_locally(self, study: str, model_hash: str) -> bool:
        """Tell whether the project's own database has a model. False if it cannot be read."""
        if not self.database.exists() or not (self.artifacts / study).exists():
            return False
        try:
            self.follow_move()
            with closing(sqlite3.connect(self.database, timeout=30)) as database:
                query = "SELECT 1 FROM model_version_tags WHERE name = ? AND key = ? AND value = ?"
                return bool(database.execute(query, (study, HASH_TAG, model_hash)).fetchone())
        except sqlite3.DatabaseError:
            return False
