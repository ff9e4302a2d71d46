"""The base of everything that is stored as JSON or TOML."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Record(BaseModel):
    """Unknown keys are refused, so that a mistyped setting cannot pass for its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def faults(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in error.errors()[:3])
