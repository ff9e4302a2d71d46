"""Commands that learn from a labelled cohort."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ovascope.cli import options
from ovascope.cli.console import close_batch, run, tell

if TYPE_CHECKING:
    from ovascope.cohort.cohort import Sources
    from ovascope.models.model import Model
    from ovascope.training.dataset import Dataset

LabelTable = Annotated[
    Path, Argument(help="A table with columns slide_id and label; patient, site and mpp are optional.")
]
SlideFolder = Annotated[Path | None, Option("--slides", help="The folder of slides.")]
FeatureFolder = Annotated[Path | None, Option("--features", help="The folder that `extract` or another tool wrote.")]
AnnotationFolder = Annotated[Path | None, Option("--annotations", help="A folder of files named after the slides.")]
PatientColumn = Annotated[
    str | None, Option(metavar="NAME", help="The table's patient column, or none. Usual headings need no naming.")
]
FirstClass = Annotated[str | None, Option(help="Stage 1's class. By default HGSC, or else the largest.")]
RecipeName = Annotated[str | None, Option("--recipe", help="A TOML file or a bundled recipe. Options override it.")]
Protocol = Annotated[Literal["nested", "paper"] | None, Option(help="nested by default; paper is optimistic.")]
Folds = Annotated[int | None, Option(help="5 by default.")]
Epochs = Annotated[int | None, Option(help="For the paper's method: at most this many; 150 by default.")]
Seed = Annotated[int | None, Option(help="0 by default.")]
_AGGREGATORS = "mean, max, abmil, clam-sb, dsmil or dtp-transmil"


def train(
    labels: LabelTable,
    out: Annotated[Path, Option(help="The model's folder.")],
    slides: SlideFolder = None,
    features: FeatureFolder = None,
    extractor: Annotated[str | None, Option(help="The extractor's name.")] = None,
    aggregator: Annotated[str | None, Option(help=f"{_AGGREGATORS}; max by default.")] = None,
    method: Annotated[
        str | None, Option(help="sampled or paper. By default sampled, or paper with --recipe or --epochs.")
    ] = None,
    first_class: FirstClass = None,
    flat: Annotated[bool, Option("--flat", help="One stage for all classes, not a cascade.")] = False,
    annotations: AnnotationFolder = None,
    patient_column: PatientColumn = None,
    recipe: RecipeName = None,
    protocol: Protocol = None,
    folds: Folds = None,
    epochs: Epochs = None,
    seed: Seed = None,
    weights: options.WeightFiles = None,
    mpp: options.Mpp = None,
    tissue: options.Tissue = None,
    magnification: options.Magnification = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
) -> None:
    """Train and cross-validate a model."""
    from ovascope.batch.pool import Pool
    from ovascope.cohort.cohort import Sources
    from ovascope.cohort.labels import read_labels
    from ovascope.training.recipe import load_model_recipe
    from ovascope.training.train import train_model

    plan = load_model_recipe(
        recipe,
        extractors=[extractor] if extractor else None,
        aggregators=[aggregator] if aggregator else None,
        strategies=["flat"] if flat else None,
        methods=[method] if method else None,
        first_class=first_class,
        protocol=protocol,
        folds=folds,
        epochs=epochs,
        seed=seed,
        tissue=tissue,
        magnification=magnification,
    )
    sources = Sources(slides, features, annotations, mpp, options.weights_by_extractor(weights, plan.extractors))
    table = read_labels(labels, patient_column)
    tell(table.warnings)
    model, dataset = run(train_model(table, sources, plan, out, Pool(scheduler, device, workers)))
    print(f"Model: {model.location}", model.card_text(), sep="\n")
    _close(dataset)


def study(
    labels: LabelTable,
    out: options.Out,
    slides: SlideFolder = None,
    features: FeatureFolder = None,
    extractor: Annotated[list[str] | None, Option(help="Repeat for several. By default, the paper's three.")] = None,
    aggregator: Annotated[list[str] | None, Option(help=f"{_AGGREGATORS}. By default, all.")] = None,
    strategy: Annotated[list[str] | None, Option(help="cascade or flat. By default, both.")] = None,
    method: Annotated[list[str] | None, Option(help="paper or sampled. Repeat for both. By default, paper.")] = None,
    first_class: FirstClass = None,
    annotations: AnnotationFolder = None,
    patient_column: PatientColumn = None,
    grid: Annotated[
        bool, Option("--grid", help="Also vary focal gamma and the class-weight exponent, 3 by 3.")
    ] = False,
    recipe: RecipeName = None,
    protocol: Protocol = None,
    folds: Folds = None,
    epochs: Epochs = None,
    seed: Seed = None,
    weights: options.WeightFiles = None,
    mpp: options.Mpp = None,
    tissue: options.Tissue = None,
    magnification: options.Magnification = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
) -> None:
    """Run the paper's study: its tables, a report, and a model for every configuration."""
    from ovascope.batch.pool import Pool
    from ovascope.cohort.cohort import Sources
    from ovascope.cohort.labels import read_labels
    from ovascope.study.run import run_study
    from ovascope.training.recipe import load_recipe

    plan = load_recipe(
        recipe,
        extractors=extractor,
        aggregators=aggregator,
        strategies=strategy,
        methods=method,
        first_class=first_class,
        protocol=protocol,
        folds=folds,
        epochs=epochs,
        seed=seed,
        tissue=tissue,
        magnification=magnification,
    )
    sources = Sources(slides, features, annotations, mpp, options.weights_by_extractor(weights, plan.extractors))
    table = read_labels(labels, patient_column)
    tell(table.warnings)
    findings, dataset = run(run_study(table, sources, plan, out, Pool(scheduler, device, workers), grid=grid))
    print(*findings, f"Report: {out / 'report.html'}", sep="\n")
    _close(dataset)


def evaluate(
    labels: LabelTable,
    model: options.Model,
    out: options.Out,
    slides: SlideFolder = None,
    features: FeatureFolder = None,
    keep: Annotated[
        bool, Option(help="Keep the check, to set the model's doubts here. Do not if the slides are another lab's.")
    ] = True,
    annotations: AnnotationFolder = None,
    patient_column: PatientColumn = None,
    weights: options.WeightFile = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
) -> None:
    """Check a model on this lab's own labelled slides."""
    from ovascope.batch.pool import Pool
    from ovascope.cohort.labels import read_labels
    from ovascope.models.check import TOO_FEW_TO_REPLACE
    from ovascope.models.files import keep_check, load_model
    from ovascope.training.evaluate import evaluate_model
    from ovascope.training.evaluation_report import claim, write_evaluation

    loaded, out = load_model(model), out.absolute()
    claim(out)
    sources = _sources_for(loaded, slides, features, annotations, mpp, weights)
    table, pool = read_labels(labels, patient_column), Pool(scheduler, device, workers)
    evaluation = run(evaluate_model(loaded, table, sources, pool, shared=out if scheduler else None))
    print(*write_evaluation(evaluation, out), f"Report: {out / 'report.html'}", sep="\n")
    if keep:
        checked = keep_check(loaded, evaluation.check())
        print(f"From now on its reports say: {checked.standing()}" if checked else TOO_FEW_TO_REPLACE)
    _close(evaluation.dataset)


def adapt(
    labels: LabelTable,
    model: options.Model,
    out: Annotated[Path, Option(help="The new model's folder.")],
    slides: SlideFolder = None,
    features: FeatureFolder = None,
    annotations: AnnotationFolder = None,
    patient_column: PatientColumn = None,
    weights: options.WeightFile = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
) -> None:
    """Make a new model from another and about ten of this lab's patients of each class."""
    from ovascope.batch.pool import Pool
    from ovascope.cohort.labels import read_labels
    from ovascope.models.files import load_model
    from ovascope.training.adapt import adapt_model

    loaded = load_model(model)
    sources = _sources_for(loaded, slides, features, annotations, mpp, weights)
    table, pool = read_labels(labels, patient_column), Pool(scheduler, device, workers)
    adapted, dataset = run(adapt_model(loaded, table, sources, out, pool))
    print(f"Model: {adapted.location}", adapted.card_text(), sep="\n")
    _close(dataset)


def _sources_for(
    model: "Model",
    slides: Path | None,
    features: Path | None,
    annotations: Path | None,
    mpp: float | None,
    weights: Path | None,
) -> "Sources":
    from ovascope.cohort.cohort import Sources

    return Sources(
        slides, features, annotations, mpp, {model.features.extractor: weights.absolute()} if weights else {}
    )


def _close(dataset: "Dataset") -> None:
    tell(dataset.cohort.notes)
    close_batch(dataset.left_out, len(dataset.left_out) + len(dataset.cohort.everyone))
