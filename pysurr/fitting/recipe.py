"""All that decides a fit, from a recipe file, from keywords, or from both."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike
from cosim.fmu.describe import describe
from cosim.fmu.description import Description
from cosim.reading import content_key
from cosim.system.load import load_system
from cosim.system.plain import plain
from cosim.toml_files import flattened, path_from, read_toml, validated
from pysurr.exporters.export import FORMATS
from pysurr.sampling.excitation import SHAPES

VERSION = 1
RIG_FAMILIES = ("hydraulic", "affine")
"""The laws of hydraulic actuators, which are fitted on a rig of their own."""
FAMILIES = ("linear", "polynomial", "neural", "narx", *RIG_FAMILIES)
_PATHS = {
    "": ["source"],
    "rig": ["mechanism"],
    "sampling": ["signals", "scenario", "campaign"],
    "validation": ["signals", "scenarios", "logs"],
}


def _pair(limits: Any) -> Any:
    if not isinstance(pair := plain(limits), list) or len(pair) != 2:
        raise ValueError(f"{limits!r} is not a range. Give two numbers, such as [-10, 10].")
    return pair


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if not limits[0] < limits[1]:
        raise ValueError(f"the range {limits[0]:g}:{limits[1]:g} is empty. Give the lower end first.")
    return limits


def _listed(items: Any) -> Any:
    return [items] if isinstance(items, str | os.PathLike) else items


def _by_name(ports: Any) -> Any:
    """Names alone stand for names without ranges, and so does an empty range."""
    if isinstance(ports, Mapping):
        return {name: None if plain(limits) == [] else limits for name, limits in ports.items()}
    ports = _listed(plain(ports))
    return dict.fromkeys(ports) if isinstance(ports, Collection) and all(isinstance(x, str) for x in ports) else ports


Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]
Range = Annotated[tuple[Finite, Finite], BeforeValidator(_pair), AfterValidator(_rising)]
Ports = Annotated[dict[str, Range | None], BeforeValidator(_by_name)]
Paths = Annotated[list[Path], BeforeValidator(_listed)]


class Sampling(BaseModel, extra="forbid"):
    runs: Annotated[int, Field(ge=2, le=100_000)] | None = None
    shapes: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)] = list(SHAPES)
    bandwidth: Positive | None = None
    signals: Paths = []
    scenario: Path | None = None
    vary: dict[str, Range] = {}
    campaign: Path | None = None
    workers: Annotated[int, Field(ge=1)] | None = None
    cluster: str | None = None


class Validation(BaseModel, extra="forbid"):
    signals: Paths = []
    scenarios: Paths = []
    logs: Paths = []


class Recipe(BaseModel, extra="forbid"):
    source: Paths = []
    inputs: Ports = {}
    outputs: Ports = {}
    parameters: dict[str, Range] = {}
    values: dict[str, Any] = {}
    step: Positive | None = None
    duration: Positive | None = None
    family: str | None = None
    tolerance: Positive | None = None
    budget: Positive = 300.0
    format: str = "native"
    seed: Annotated[int, Field(ge=0)] = 0
    sampling: Sampling = Sampling()
    validation: Validation = Validation()
    rig: dict[str, Any] = {}
    cylinder: dict[str, Any] = {}

    @property
    def of_fmu(self) -> bool:
        return any(path.suffix.lower() == ".fmu" for path in self.source)

    @property
    def files(self) -> list[Path]:
        """All that are read."""
        scenario = [self.sampling.scenario] if self.sampling.scenario else []
        scenario += [Path(mechanism)] if isinstance(mechanism := self.rig.get("mechanism"), str | Path) else []
        checks = self.validation
        return [*self.source, *self.sampling.signals, *scenario, *checks.signals, *checks.scenarios, *checks.logs]

    def scenario_fmus(self) -> list[Path]:
        scenarios = filter(None, [self.sampling.scenario, *self.validation.scenarios])
        return [component.fmu for path in scenarios for component in load_system(path).components.values()]


def recipe_from(source: PathLike | Sequence[PathLike], **keywords: Any) -> Recipe:
    """Keywords that are not None go before the recipe's own entries, name by name."""
    given = _listed(source)
    if not isinstance(given, Sequence) or not all(isinstance(each, str | os.PathLike) for each in given):
        raise InputError("fit takes the paths of files. Write a table to one with cosim.write_table first.")
    sources = [Path(each) for each in given]
    content: dict[str, Any] = {"source": sources}
    where: object = "fit"
    if len(sources) == 1 and sources[0].suffix.lower() == ".toml":
        content, where = _read(sources[0]), sources[0]
    for key, value in keywords.items():
        value = _by_name(value) if key in ("inputs", "outputs") else value
        if isinstance(value, Mapping):
            earlier = _by_name(content.get(key, {}))
            earlier = earlier if isinstance(earlier, dict) else {}
            newer = {name: each for name, each in value.items() if each is not None or name not in earlier}
            content[key] = earlier | {
                name: each.tolist() if hasattr(each, "tolist") else each for name, each in newer.items()
            }
        elif value is not None:
            content[key] = value
    recipe = validated(Recipe, content, where)
    if recipe.rig or recipe.cylinder:
        recipe.family = recipe.family or RIG_FAMILIES[0]
    _check(recipe)
    if recipe.of_fmu and recipe.family not in RIG_FAMILIES and (recipe.parameters or recipe.values):
        with suppress(InputError):  # an unreadable FMU is reported when it is sampled
            _name_hidden_starts(recipe, describe(recipe.source[0]))
    return recipe


def _name_hidden_starts(recipe: Recipe, original: Description) -> None:
    """A surrogate cannot have a parameter and an output of one name."""
    recipe.parameters = {original.start_name(name): limits for name, limits in recipe.parameters.items()}
    recipe.values = {original.start_name(name): value for name, value in recipe.values.items()}


def _read(path: Path) -> dict[str, Any]:
    content = read_toml(path, VERSION)
    if "fmus" in content:
        raise InputError(f"{path} is a scenario, not a recipe. Name it in a recipe, under [sampling] or [validation].")
    for section, keys in _PATHS.items():
        table: Any = content.get(section) if section else content
        for key in keys if isinstance(table, dict) else ():
            if isinstance(entry := table.get(key), str):
                table[key] = path_from(path.parent, entry)
            elif isinstance(entry, list):
                table[key] = [path_from(path.parent, each) if isinstance(each, str) else each for each in entry]
    tables = [(content, key) for key in ("inputs", "outputs", "parameters", "values")]
    for table, key in [*tables, (content.get("sampling"), "vary")]:
        if isinstance(table, dict) and isinstance(table.get(key), dict):
            table[key] = flattened(table[key], path)
    return content


def _check(recipe: Recipe) -> None:
    for kind, chosen, known in (
        ("family", [recipe.family or "linear"], FAMILIES),
        ("format", [recipe.format], FORMATS),
        ("shape", recipe.sampling.shapes, list(SHAPES)),
    ):
        for name in chosen:
            if name not in known:
                raise unknown_name(kind, name, known)
    for path in recipe.files:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.suffix.lower() == ".mo":
            raise InputError(f"{path} is a Modelica model. Make its FMU first: pysurr build {path} -o model.fmu")
    trained = {content_key(path) for path in (*recipe.source, *recipe.sampling.signals) if path.is_file()}
    for path in (*recipe.validation.logs, *recipe.validation.signals):
        if path.is_file() and content_key(path) in trained:
            raise InputError(f"{path} would be both trained on and held out. Name it, or its copy, for only one.")
    if len(recipe.source) > 1 and any(path.suffix.lower() in (".fmu", ".toml") for path in recipe.source):
        raise InputError("Give one FMU, one recipe, or any number of logs, but no mixture.")
    if not recipe.source and not recipe.cylinder:
        raise InputError('There is nothing to fit. Name an FMU or logs, in a recipe as source = "model.fmu".')
    if recipe.family in RIG_FAMILIES:
        return
    if recipe.rig or recipe.cylinder:
        raise InputError(f"A rig or a cylinder is for the families {' and '.join(RIG_FAMILIES)}. Choose one of them.")
    if recipe.of_fmu:
        if recipe.validation.logs:
            raise InputError("validation.logs is for a fit to logs. For an FMU, give inputs in validation.signals.")
        if recipe.sampling.vary and not recipe.sampling.scenario:
            raise InputError("sampling.vary needs a sampling.scenario. The FMU's own go under [parameters].")
        return
    only_for_fmus = {
        "--parameter": recipe.parameters,
        "--set": recipe.values,
        "--duration": recipe.duration,
        "[sampling]": recipe.sampling.model_fields_set,
        "validation.signals": recipe.validation.signals,
        "validation.scenarios": recipe.validation.scenarios,
        "A range": any(recipe.inputs.values()) or any(recipe.outputs.values()),
    }
    for option, given in only_for_fmus.items():
        if given:
            raise InputError(f"{option} applies to an FMU, which is simulated, and not to logs. Leave it out.")
