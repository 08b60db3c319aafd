"""Notices a Boolean input that was left at its start value and so cuts off another input, as an `enable` does."""

from dataclasses import replace

import numpy as np

from cosim.errors import InputError
from pysurr.runs import Run
from pysurr.sampling.campaign import Campaign
from pysurr.sampling.plant import Plant
from pysurr.surrogates.definition import Port, names

_MOST_SWITCHES = 8
_NO_EFFECT = 1e-7
"""Of an output's size: what a solver's other steps may change."""


def refuse_cut_off_inputs(plant: Plant, campaign: Campaign, run: Run, step: float) -> None:
    """For a plant that is `alone`, and a run that drove all its inputs."""
    chosen = {*names(plant.inputs), *plant.own_values()}
    inputs = plant.description.with_causality("input")
    switches = [Port.of(each) for each in inputs if each.type == "Boolean" and not each.dimensions]
    switches = [each for each in switches if each.name not in chosen][:_MOST_SWITCHES]
    if not switches:
        return

    def without_effect(plant: Plant, suspects: list[int]) -> list[int] | None:
        experiments = [plant.replay(run, step)]
        for index in suspects:
            experiments.append(replace(experiments[0], inputs=run.inputs.copy()))
            experiments[-1].inputs[:, index] = plant.channels[index].idle
        first, *others = campaign.results(plant, experiments, "Probing the FMU")
        if first.failure or not first.run:
            return None
        outputs = first.run.outputs
        return [
            index
            for index, other in zip(suspects, others, strict=True)
            if other.run
            and not other.failure
            and (np.abs(other.run.outputs - outputs) <= _NO_EFFECT * np.abs(outputs).max(axis=0)).all()
        ]

    dead = without_effect(plant, list(range(len(plant.channels)))) or []
    for switch in switches if dead else ():
        system = plant.system.copy()
        system.values[switch.name] = not switch.start
        still = without_effect(replace(plant, system=system), dead)
        if revived := [index for index in dead if still is not None and index not in still]:
            now, other = ("true", "false") if switch.start else ("false", "true")
            raise InputError(
                f"'{plant.channels[revived[0]].name}' has no effect while '{switch.name}' stays {now}, as it starts. "
                f"Use --set {switch.name}={other}, or name the inputs with --input: with that switch, or without "
                "the input that it cuts off."
            )
