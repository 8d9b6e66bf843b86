"""The fixtures' files, and the questions that both the writer and the tests put to a model."""

import inspect
import io
import json
import lzma
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from stream_boost.cli import main

N_EXPLAINED = 12  # of the probes
BEAM_OPTIONS = {"monitor": True}


class Release:
    """One release's folder: what it stored, and beside that a record of what it answered."""

    def __init__(self, name):
        self.folder = Path(__file__).parent / name

    def read(self, name):
        return lzma.decompress((self.folder / f"{name}.xz").read_bytes())

    def write(self, name, data):
        (self.folder / f"{name}.xz").write_bytes(lzma.compress(data))

    def read_record(self, name):
        return json.loads(self.read(f"{name}.json"), object_hook=_untagged)

    def write_record(self, name, record):
        self.write(f"{name}.json", json.dumps(_tagged(record)).encode())

    def read_files(self, name):
        with tarfile.open(fileobj=io.BytesIO(self.read(f"{name}.tar"))) as archive:
            return {member.name: archive.extractfile(member).read() for member in archive}

    def write_files(self, name, files):
        """In one archive, so that a model which several of them hold takes its room once."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for path, data in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        self.write(f"{name}.tar", buffer.getvalue())


def _tagged(value):
    """JSON has neither tuples nor keys other than text, and labels and names may be both."""
    if isinstance(value, np.ndarray | np.generic):
        return _tagged(value.tolist())
    if isinstance(value, list):
        return list(map(_tagged, value))
    if isinstance(value, tuple):
        return {"$tuple": list(map(_tagged, value))}
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, str) for key in value):
        return {key: _tagged(item) for key, item in value.items()}
    return {"$dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}


def _untagged(value):
    if "$tuple" in value:
        return tuple(value["$tuple"])
    return dict(value["$dict"]) if "$dict" in value else value


def predictor_answers(model, probes):
    """What a stream model and a frozen one can both say."""
    explanations = [model.explain_one(x) for x in probes[:N_EXPLAINED]]
    fields = ("label", "rival", "score", "baseline", "contributions")
    return {
        "classes": list(model.classes),
        "features": list(model.features),
        "categories": {name: sorted(model.categories(name)) for name in model.features},
        "importances": model.feature_importances,
        "probabilities": [model.predict_proba_one(x) for x in probes],
        "table": model.predict_proba_array(probes).tolist(),
        "explanations": [
            each and {field: getattr(each, field) for field in fields} for each in explanations
        ],
    }


def stream_answers(model, probes):
    names = inspect.signature(type(model)).parameters
    return predictor_answers(model, probes) | {
        "type": type(model).__name__,
        "parameters": {name: getattr(model, name) for name in names},
        "n_events": model.n_events,
        "report": model.report(),
    }


def frozen_answers(model, probes):
    return predictor_answers(model, probes) | {
        "type": type(model).__name__,
        "last_label_time": model.last_label_time,
        "nominal_attributes": sorted(model.nominal_attributes),
    }


def as_table(rows):
    return pd.DataFrame(rows) if isinstance(rows[0], dict) else np.array(rows)


def batch_answers(model, probes):
    X = as_table(probes)
    return {
        "type": type(model).__name__,
        "parameters": model.get_params(),
        "classes": model.classes_.tolist(),
        "features": list(getattr(model, "feature_names_in_", range(model.n_features_in_))),
        "importances": model.feature_importances_.tolist(),
        "probabilities": model.predict_proba(X).tolist(),
        "decisions": model.decision_function(X).tolist(),
        "first_stage": next(model.staged_predict_proba(X)).tolist(),
        "n_iter": model.n_iter_,
        "errors": model.estimator_errors_.tolist(),
        "votes": model.estimator_weights_.tolist(),
        "diagnostics": model.diagnostics(),
        "heaviest_rows": [each.tolist() for each in model.heaviest_rows()],
    }


def monitor_answers(monitor):
    return {
        "rows": monitor.rows,
        "period": monitor.period,
        "totals": monitor.totals(),
        "alarms": monitor.alarms,
    }


def go_on(model, events):
    """Score and then learn each event, given as the arguments of `learn_one`."""
    served = []
    for event in events:
        served.append(model.predict_proba_one(event["x"]))
        model.learn_one(**event)
    return served


def watch(monitor, calls):
    """Make calls of `observe` and `label`, and return the snapshots that they complete."""
    return [snapshot for name, given in calls for snapshot in getattr(monitor, name)(**given)]


def run_command(folder, lines, *options):
    """Give JSON lines to `stream-boost run`, and return its answers."""
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as output:
        given.writelines(json.dumps(line) + "\n" for line in lines)
        given.seek(0)
        with mock.patch.multiple(sys, stdin=given, stdout=output):
            assert main(["run", "--state", str(folder), *options]) == 0
        output.seek(0)
        return [json.loads(line) for line in output]


def beam_predictions(rows):
    return [
        {"id": row.id, "probabilities": dict(row.probabilities), "labels": row.model_version}
        for row in rows
        if hasattr(row, "probabilities")
    ]


def beam_snapshots(rows):
    values = [getattr(row, "value", None) for row in rows]
    return [json.loads(value.json) for value in values if hasattr(value, "json")]
