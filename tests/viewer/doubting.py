"""Models that are unsure."""

from dataclasses import replace

from ovascope.models.decision import NO_CARCINOMA, Decision, Stage
from ovascope.models.trained import TrainedModel

DOUBT = "Uncertain: the gate is close to its threshold."


def find_no_carcinoma(monkeypatch):
    """From now on every trained model finds no carcinoma, and doubts that."""
    predict = TrainedModel._predict
    gate = Stage("Gate", 0, {"carcinoma": 0.6, "normal": 0.4}, outcome="normal", target="carcinoma", threshold=0.7)
    decision = Decision(None, reason=NO_CARCINOMA, gate=gate, doubts=[DOUBT])
    monkeypatch.setattr(TrainedModel, "_predict", lambda *given: replace(predict(*given), decision=decision))
