"""Models that are unsure."""

from dataclasses import replace

from ovascope.models.prediction import Stage
from ovascope.models.trained import TrainedModel

DOUBT = "Uncertain between normal and carcinoma."


def find_no_carcinoma(monkeypatch):
    """From now on every trained model finds no carcinoma, and doubts that."""
    predict = TrainedModel._predict
    gate = Stage("Gate", 0, {"carcinoma": 0.6, "normal": 0.4}, outcome="normal", target="carcinoma", threshold=0.7)
    close = replace(gate, lead=0.4, least_lead=0.7)
    monkeypatch.setattr(TrainedModel, "_predict", lambda *given: replace(predict(*given), gate=close))
