"""Every option, declared once for the engine, both frameworks and the command line."""

import os
from typing import Annotated, Any, Literal, Protocol, Self, TypeVar, runtime_checkable

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ModelWrapValidatorHandler,
    SecretStr,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from aram_integrations.errors import OptionError, problems, unknown

Unmasking = Literal["confidence", "entropy", "margin", "random", "left-to-right"]
Schedule = Literal["even", "rounded", "dream"]
CacheName = Literal["none", "prefix", "dual", "delayed", "free"]
AnswerStyle = Literal["prose", "short"]
DtypeName = Literal["float32", "bfloat16", "float16"]


def _path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _torch_name(value: object) -> object:
    return None if value in (None, "auto") else str(value).removeprefix("torch.")


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


Location = Annotated[str, BeforeValidator(_path_as_text), Field(min_length=1)]
Texts = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_one_or_many)]
Count = Annotated[int, Field(gt=0)]
Group = TypeVar("Group", bound="OptionGroup")


@runtime_checkable
class GuidanceMethod(Protocol):
    """An object from `aram_integrations.guidance`. Its text is its name and settings."""

    def scores(self, step: Any) -> Any:
        """Score one step."""


class OptionGroup(BaseModel):
    """Options that refuse unknown names and bad values with an `OptionError`."""

    model_config = ConfigDict(protected_namespaces=(), allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _typed_errors(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(values, dict):
            known = {*cls.model_fields, *(f.alias for f in cls.model_fields.values() if f.alias)}
            for name in sorted(values.keys() - known):
                raise unknown("option", name, known)
        try:
            return validate(values)
        except ValidationError as error:
            raise OptionError(f"Bad option. {problems(error)}") from None

    def values(self, group: type[OptionGroup]) -> dict[str, Any]:
        """Return this object's value for each option of `group`."""
        return {name: getattr(self, name) for name in group.model_fields}

    def given(self, group: type[OptionGroup]) -> dict[str, Any]:
        """Like `values`, less those left at `group`'s default: a server fills these in."""
        return {
            name: value
            for name, value in self.values(group).items()
            if name in self.model_fields_set or value != group.model_fields[name].default
        }

    def select(self, group: type[Group], **overrides: Any) -> Group:
        """Return the options of `group` alone, with `overrides` applied."""
        return group(**self.given(group) | overrides)


class ModelOptions(OptionGroup):
    """Which weights answer, and where they run. A server never takes these from a request."""

    model: Location | None = Field(default=None, description='A hub id, a folder, or "starter".')
    adapter: Location | None = Field(default=None, description="A PEFT adapter's hub id or folder.")
    device: Annotated[str | None, BeforeValidator(_torch_name)] = Field(
        default=None, description="cpu, cuda, cuda:N or mps. Default: the fastest."
    )
    dtype: Annotated[DtypeName | None, BeforeValidator(_torch_name)] = Field(
        default=None, description="The weights' number format. Default: the fastest."
    )
    quantization: Literal["8bit", "4bit"] | None = Field(
        default=None, description="Store the layers' weights in fewer bits."
    )
    verifier: Location | None = Field(
        default=None, description="A small causal model that decides which tokens to commit."
    )
    base_url: str | None = Field(
        default=None, description="Run on this `aram serve` server. Ends in /v1."
    )
    api_key: SecretStr | None = Field(
        default=None, exclude=True, description="The server's API key."
    )
    timeout: float | None = Field(
        default=None, gt=0, description="Seconds that the server may stay silent. Default: 60."
    )
    max_retries: int = Field(default=2, ge=0, description="Retries of a broken connection.")


class ContextOptions(OptionGroup):
    """How passages are found in the messages."""

    context_variables: Texts = Field(
        default=[], description="More template variables that hold passages."
    )
    context_delimiters: tuple[str, str] | None = Field(
        default=None, description="The texts that stand before and after the passages."
    )
    retrieval_tools: Texts = Field(default=[], description="More tools that return passages.")
    require_context: bool = Field(default=False, description="Raise when no passages are found.")
    global_hook: bool = Field(
        default=True, description="Watch the framework's retrievers, templates and tools."
    )


class DecodingOptions(OptionGroup):
    """How one answer is made. None stands for the model's own setting."""

    guidance: str | InstanceOf[GuidanceMethod] | None = Field(
        default=None, description='A method\'s name, with any settings: "aram:beta=0.3".'
    )
    answer_style: AnswerStyle | None = Field(
        default=None, description="What our own question template asks for."
    )
    context_window: Count | None = Field(default=None, description="Longest prompt plus answer.")
    max_tokens: Count | None = Field(default=None, description="The answer's budget.")
    steps: Count | None = Field(default=None, description="Denoising steps at most.")
    block_size: Count | None = Field(default=None, description="Tokens denoised together.")
    unmasking: Unmasking | None = Field(default=None, description="Which positions commit first.")
    schedule: Schedule | None = Field(default=None, description="How many commit at each step.")
    threshold: float | None = Field(
        default=None, gt=0, le=1, description="Also commit tokens this likely. 1 is off."
    )
    edit_threshold: float | None = Field(
        default=None, ge=0, le=1, description="Replace a token by one this likely. 1 is off."
    )
    # Not `cache`: every LangChain model has a field of that name, for cached replies.
    kv_cache: CacheName | None = Field(default=None, description="What is reused between steps.")
    refresh: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Refill the cache before a commit that wins by less than this. 0 is off.",
    )
    drop_tail: bool | None = Field(
        default=None, description="Drop the positions after a committed end token."
    )
    temperature: float = Field(default=0.0, ge=0, description="0 takes the likeliest token.")
    top_p: float | None = Field(default=None, gt=0, le=1, description="Nucleus mass. 1 is off.")
    top_k: int | None = Field(default=None, ge=0, description="Candidates kept. 0 is off.")
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**64, description="Seeds sampling.")
    n: int = Field(default=1, gt=0, le=128, description="How many answers to sample.")
    stop: Texts | None = Field(default=None, description="End the answer before any of these.")
    regex: str | None = Field(default=None, description="A pattern that the answer must match.")
    json_schema: dict[str, Any] | None = Field(
        default=None, description="A JSON Schema, or Pydantic class, that the answer must fit."
    )
    choices: Texts | None = Field(default=None, min_length=1, description="The allowed answers.")
    max_searches: Count = Field(default=3, description="Retrieval tools' calls in an agent's turn.")
    exact: bool = Field(default=False, description="Turn off every approximation and heuristic.")
    min_support: float | None = Field(
        default=None, ge=0, le=1, description="Decline an answer that the passages back less."
    )
    fallback: str = Field(default="I don't know.", description="The text of a declined answer.")
    cite: bool = Field(default=False, description="Report the sentences that back the answer.")
    compare: bool = Field(default=False, description="Report passages that disagree.")
    trace: bool = Field(default=False, description="Report the prompts and each step's values.")
    explain: bool = Field(default=False, description="Report conflicts and each word's source.")

    @field_serializer("guidance")
    def _guidance_as_text(self, value: object) -> str | None:
        return None if value is None else str(value)

    @field_validator("json_schema", mode="before")
    @classmethod
    def _schema_of_class(cls, value: object) -> object:
        is_class = isinstance(value, type) and issubclass(value, BaseModel)
        return value.model_json_schema() if is_class else value  # type: ignore[attr-defined]

    @model_validator(mode="after")
    def _one_constraint(self) -> Self:
        if sum(item is not None for item in (self.regex, self.json_schema, self.choices)) > 1:
            raise OptionError("Give only one of regex, json_schema and choices.")
        return self


class Options(DecodingOptions, ContextOptions, ModelOptions):
    """All options. The framework classes inherit these as their fields."""
