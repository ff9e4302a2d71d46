"""Commands that look after models and the cache."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ovascope.core.errors import OvascopeError


def models(
    name: Annotated[str | None, Argument(help="A model whose card to print.")] = None,
    add: Annotated[str | None, Option(help="Install a model from a folder, a zip file or Hugging Face.")] = None,
    export: Annotated[Path | None, Option(help="Write the named model to this zip file, for a colleague.")] = None,
) -> None:
    """List the models and extractors, and which are ready to use."""
    from ovascope.models.files import load_model
    from ovascope.models.sharing import add_model, export_model

    if export and not name:
        raise OvascopeError("Name the model to export: ovascope models NAME --export FILE.zip.")
    if not (add or name):
        _list()
        return
    model = add_model(add) if add else load_model(str(name))
    if export:
        export_model(model, export)
    print(model.title, model.card_text(), sep="\n")


def _list() -> None:
    from ovascope.features.extractors import extractor_names, get_extractor
    from ovascope.features.weights import local_weights
    from ovascope.models.files import known_models, load_model

    print("Models")
    for name, location in known_models().items():
        try:
            model = load_model(location)
            state = "takes imported features" if model.features.imported else model.missing() or "ready"
            print(f"  {model.title:30} {model.features.extractor:13} {state}")
        except OvascopeError as error:
            print(f"  {name:30} {error}")
    print("Extractors")
    for row in map(get_extractor, extractor_names()):
        state = "to download" if row.repository else "needs --weights"
        if local_weights(row):
            state = "ready"
        elif row.gated:
            state = "gated"
        print(f"  {row.name:13} {state:15} {row.size:>15}  {row.licence}")


def cache(
    clear: Annotated[bool, Option("--clear", help="Empty it. Annotations and models are not in it.")] = False,
) -> None:
    """Show the cache's size, or clear it."""
    from ovascope.core.cache import PARTS, cap_bytes, items, remove
    from ovascope.core.folders import cache_folder

    print(f"{cache_folder('')} (cap {cap_bytes() / 1e9:g} GB)")
    for part in PARTS:
        for item in items(part) if clear else ():
            remove(item.path)
        found = items(part)
        print(f"  {part:9} {len(found):6} items {sum(item.size for item in found) / 1e6:10,.1f} MB")
