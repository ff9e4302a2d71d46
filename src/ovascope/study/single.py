"""Training one model: what `ovascope train` does."""

from pathlib import Path

from ovascope.batch.pool import Pool
from ovascope.core.cache import in_use, remove
from ovascope.core.digests import digest_of
from ovascope.core.files import require_writable
from ovascope.core.folders import cache_folder
from ovascope.core.progress import Job, Progress
from ovascope.models.files import protect_model_folder
from ovascope.models.trained import TrainedModel
from ovascope.study.cohort import Cohort, gather
from ovascope.study.crossval import Trial, cross_validate
from ovascope.study.roster import Sources
from ovascope.study.saving import save_trial
from ovascope.training.labels import Labels
from ovascope.training.recipe import Recipe, one_configuration


def train_model(
    labels: Labels, sources: Sources, recipe: Recipe, out: Path, pool: Pool, kept_folds: int | None = None
) -> Job[tuple[TrainedModel, Cohort]]:
    recipe = one_configuration(recipe)
    out = out.resolve()
    protect_model_folder(out)
    # Finished slides and folds wait here until the model is saved. A cluster's workers share only `out`.
    work = out / ".unfinished" if pool.scheduler else cache_folder("training") / digest_of(str(out))[:16]
    require_writable(out, work)
    with in_use(work):
        cohort = yield from gather(labels, sources, recipe, work, pool)
        configuration = (recipe.extractors[0], recipe.aggregators[0], recipe.strategies[0])
        trial = Trial(cohort, recipe.training, *configuration, work)
        yield from cross_validate(trial.all_fits, pool)
        yield Progress("Saving the model")
        model = save_trial(trial, out, kept_folds)
    remove(work)
    return model, cohort
