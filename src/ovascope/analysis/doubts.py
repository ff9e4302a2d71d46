"""Every reason to withhold a call or to doubt it. No other place does either."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ovascope.analysis.mixed import Survey, survey
from ovascope.features.bag import Bag
from ovascope.models.model import Model
from ovascope.models.prediction import NO_CARCINOMA, NO_TUMOUR, Prediction, Stage
from ovascope.slides.tiling import FEWEST_PATCHES

SETTLES_FROM = 256  # patches; fewer could miss a small lesion, or damage, altogether
_UNCERTAIN = "Uncertain between"
_LEAST_AGREEMENT = 0.75  # of the folds
_LEAST_TUMOUR_SHARE = 0.01  # a few stray votes are no tumour
_SIZE_FACTOR = 4  # a maximum grows with the number of patches, so a call can turn on size alone


@dataclass(frozen=True, eq=False)
class Decision:
    """What the user is told."""

    call: str | None
    probabilities: dict[str, float] = field(default_factory=dict)
    stages: Sequence[Stage] = ()
    reason: str | None = None  # why there is no call
    doubts: Sequence[str] = ()  # why the call deserves less trust
    differential: Sequence[str] = ()  # the classes that cannot be ruled out, the call first; empty with no call
    gate: Stage | None = None
    tissue: Survey | None = None  # what lies behind the call: the areas of a mixed tumour, or very little
    distance: float | None = None  # from the training slides
    settled_from: int | None = None  # the number of patches, if not all were needed
    close: bool = False  # a little more tissue could tip it

    @property
    def gist(self) -> tuple[object, ...]:
        """The call, its differential in any order, and the kinds of reservation without their figures."""
        reservations = [words for words in (self.reason or "", *self.doubts) if not words.startswith(_UNCERTAIN)]
        return self.call, set(self.differential), self.close, [words.partition(":")[0] for words in reservations]

    @property
    def tumour_free(self) -> bool:
        return self.reason in (NO_CARCINOMA, NO_TUMOUR)

    @property
    def shown_stages(self) -> Sequence[Stage]:
        """Without a call, the subtype stages are not for people's eyes: they would pass for one."""
        if self.call is None:
            return [self.gate] if self.gate and self.tumour_free else []
        return [self.gate, *self.stages] if self.gate else self.stages


def too_few_patches(chosen: int, bag: Bag) -> Decision | None:
    """Asked before the model runs. A bag that another tool made may be of any size."""
    if chosen < min(FEWEST_PATCHES, len(bag)):
        return Decision(None, reason=f"At least {FEWEST_PATCHES} patches are needed.")
    return None


def decide(model: Model, bag: Bag, prediction: Prediction) -> Decision:
    """`prediction` is the model's, of `bag`. The first reason that holds is the one to tell."""
    # These withhold the probabilities too, which would give the subtype away.
    if model.synthetic and not bag.synthetic:
        return Decision(None, reason="This model was trained on synthetic slides and knows no real tissue.")
    if bag.too_damaged:
        return Decision(None, reason="Too much of the slide could not be read. Copy or scan it again.")
    decision = _weigh_tissue(weigh(prediction), model, bag)
    return decision if model.sampled else _weigh_size(decision, prediction, len(bag))


def decide_part(model: Model, part: Bag, whole: Decision) -> Decision:
    """Of some of a slide's patches. One kind of tissue is unlike any whole slide, so that alone is only a doubt."""
    own = model.predict(part)
    decision = decide(model, part, own if whole.distance is None else replace(own, distance=whole.distance))
    if decision.call and own.limits and own.distance is not None and own.distance >= own.limits.refused_from:
        return replace(
            decision, doubts=[*decision.doubts, "On its own, this tissue is unlike any slide that the model knows."]
        )
    return decision


def settle(model: Model, sample: Bag, population: int, earlier: Decision | None = None) -> Decision:
    """A decision from an even `sample` of `population` patches, only if the rest would not change it.

    An `earlier` settled decision stands for as long as more patches bear it out.
    """
    if len(sample) == population:  # all of a Region, while the tissue outside it is still being read
        return replace(decide(model, sample, model.predict(sample)), settled_from=population)
    if not model.sampled:
        return Decision(None, reason="This model needs every patch for a call.")
    if len(sample) < SETTLES_FROM:
        return Decision(None, reason="The call comes once more patches would not change it.")
    decision = decide(model, sample, model.predict(sample))
    if decision.tumour_free:
        return Decision(None, reason="No carcinoma so far. That finding needs every patch.")
    if decision.close:
        return Decision(None, reason="It is a close call so far, so more patches are being read.")
    if decision.tissue and decision.tissue.open:
        return Decision(None, reason="The tumour is scant or uneven so far, so more patches are being read.")
    borne_out = earlier and earlier.settled_from and earlier.gist == decision.gist
    others = () if borne_out else model.plausible(sample, population)
    if any(decide(model, sample, other).gist != decision.gist for other in others):
        return Decision(None, reason="The call or its doubts could still change, so more patches are being read.")
    return replace(decision, settled_from=len(sample))


def weigh(prediction: Prediction) -> Decision:
    """What follows from the model's numbers and its guards, with no look at the slide."""
    return _weigh_distance(weigh_stages(prediction), prediction)


def weigh_stages(prediction: Prediction) -> Decision:
    """What follows from the gate and the stages alone."""
    if prediction.tumour_share is not None and prediction.tumour_share < _LEAST_TUMOUR_SHARE:
        return Decision(None, reason=NO_TUMOUR)
    gate = prediction.gate
    doubts = [_uncertain([gate.outcome, gate.runner_up])] if gate and _is_close(gate) else []
    if gate and gate.outcome != gate.target:
        if prediction.focus:
            doubts.append("A small area looks like carcinoma: near x {:,}, y {:,} px.".format(*prediction.focus))
        return Decision(None, reason=NO_CARCINOMA, gate=gate, doubts=doubts)
    call, shares = prediction.call, prediction.shares
    near = {rival for stage, rival in zip(prediction.stages, prediction.rivals, strict=False) if _is_close(stage)}
    likelier = [name for name, share in prediction.probabilities.items() if share > shares[call] + 1e-9]
    possible = {name for name, floor in prediction.floors.items() if shares[name] >= floor}
    rivals = sorted({*near, *likelier, *possible} - {call}, key=lambda name: (-shares[name], name))
    close = bool(doubts or near)
    if rivals:
        doubts.append(_uncertain([call, *rivals]))
    if likelier:
        doubts.append(_why_not_the_likeliest(prediction, rivals[0]))
    return Decision(
        call,
        prediction.probabilities,
        prediction.stages,
        doubts=doubts,
        differential=[call, *rivals],
        gate=gate,
        close=close,
    )


def _is_close(stage: Stage) -> bool:
    return stage.lead < stage.least_lead or stage.agreeing < _LEAST_AGREEMENT * stage.folds


def _uncertain(names: Sequence[str]) -> str:
    return f"{_UNCERTAIN} {', '.join(names[:-1])} and {names[-1]}."


def _why_not_the_likeliest(prediction: Prediction, likeliest: str) -> str:
    first = prediction.stages[0]
    return (
        f"{likeliest} has the higher probability, but the call follows a threshold: "
        f"this model calls {first.target} from {first.threshold:.0%}, and not under that."
    )


def _weigh_distance(decision: Decision, prediction: Prediction) -> Decision:
    distance, limits = prediction.distance, prediction.limits
    if distance is None or limits is None:
        return decision
    far = f"it lies {distance / limits.usual:.1f} times as far from the model's known slides as is usual"
    if distance >= limits.refused_from:
        cure = "Check the organ, the stain, the scale and the focus."
        reason = f"This slide is unlike any that the model has seen: {far}. {cure}"
        # Which subtype leads no longer matters, so a close race must not keep the refusal waiting for every patch.
        return replace(decision, call=None, reason=reason, doubts=(), differential=(), distance=distance, close=False)
    doubts = list(decision.doubts)
    if distance >= limits.flagged_from:
        doubts.append(f"Unfamiliar slide: {far}.")
    return replace(decision, doubts=doubts, distance=distance)


def _weigh_tissue(decision: Decision, model: Model, bag: Bag) -> Decision:
    if decision.call is None or (tissue := survey(model, bag)) is None:
        return decision
    doubts = list(decision.doubts)
    if tissue.areas:
        *most, last = (f"{area.call} ({area.share:.0%})" for area in tissue.areas)
        doubts.insert(0, f"Possibly a mixed tumour: separate areas of it support {', '.join(most)} and {last}.")
    if tissue.scant is not None:
        doubts.append(f"Very little tissue supports this call: about {max(1, tissue.scant)} of {len(bag):,} patches.")
    differential = dict.fromkeys([decision.call, *(area.call for area in tissue.areas), *decision.differential])
    return replace(decision, doubts=doubts, differential=list(differential), tissue=tissue)


def _weigh_size(decision: Decision, prediction: Prediction, patches: int) -> Decision:
    if prediction.limits is None or not (decision.call or decision.tumour_free):
        return decision
    fewest, most = prediction.limits.patches
    if fewest / _SIZE_FACTOR <= patches <= most * _SIZE_FACTOR:
        return decision
    doubt = f"Unfamiliar size: {patches:,} patches, where the training slides had {fewest:,} to {most:,}."
    return replace(decision, doubts=[*decision.doubts, doubt])
