"""An animated SVG of a planar machine, with several models of it drawn over one another."""

import base64
from collections.abc import Mapping, Sequence

import numpy as np
from lxml import etree
from lxml.builder import ElementMaker

from cosim import Table
from pysurr.studies._machines import Study

_SVG = "http://www.w3.org/2000/svg"
_WIDTH, _TALLEST, _MARGIN, _HEADER = 1000, 480, 24, 56
_FRAMES_PER_SECOND = 15
_PENS = (("#b3bac4", 11), ("#d9730d", 3), ("#1259c3", 3))


def coordinates(study: Study) -> list[str]:
    """The variables that the drawing needs."""
    points = dict.fromkeys(point for chain in (*study.links, *study.cylinders) for point in chain)
    return [f"{point}.r[{index}]" for point in points for index in (1, 2)]


def animation(study: Study, runs: Mapping[str, Table]) -> str:
    """As a data address. The first run is drawn wide, beneath the others. It plays in real time, and repeats."""
    duration = float(study.manoeuvre.time[-1])
    times = np.linspace(0, duration, round(duration * _FRAMES_PER_SECOND) + 1)

    def frames(table: Table, names: Sequence[str]) -> np.ndarray:
        return np.array([np.interp(times, table.time, table[name]) for name in names]).T.reshape(len(times), -1, 2)

    everything = np.concatenate([frames(table, coordinates(study)) for table in runs.values()]).reshape(-1, 2)
    low, high = np.nanmin(everything, axis=0), np.nanmax(everything, axis=0)
    scale = min((np.array([_WIDTH, _TALLEST]) - 2 * _MARGIN) / (high - low))
    height = round(_HEADER + 2 * _MARGIN + scale * (high - low)[1])
    corner = np.array([(_WIDTH - scale * (high - low)[0]) / 2, height - _MARGIN])
    make = ElementMaker(namespace=_SVG, nsmap={None: _SVG})

    def moving(attribute: str, values: Sequence[str]) -> etree._Element:
        return make.animate(
            attributeName=attribute, values=";".join(values), dur=f"{duration}s", repeatCount="indefinite"
        )

    def line(table: Table, chain: Sequence[str], style: str) -> etree._Element:
        places = frames(table, [f"{point}.r[{index}]" for point in chain for index in (1, 2)])
        pixels = np.nan_to_num(corner + scale * (places - low) * [1, -1])
        points = [" ".join(f"{x:.1f},{y:.1f}" for x, y in frame) for frame in pixels]
        return make.polyline(moving("points", points), points=points[0], style=style)

    pin = make.circle(r="4.5", style="fill:white;stroke:#1d232c;stroke-width:1.5")
    parts = [
        make.marker(pin, id="pin", markerUnits="userSpaceOnUse", overflow="visible"),
        make.rect(x="0", y="36", width=str(_WIDTH), height="4", fill="#e8ebef"),
        make.rect(moving("width", ["0", str(_WIDTH)]), x="0", y="36", width="0", height="4", fill="#4a5260"),
        make.text(f"{duration:g} s, in real time", x=str(_WIDTH), y="22", style="text-anchor:end;fill:#4a5260"),
    ]
    for index, ((label, table), (colour, width)) in enumerate(zip(runs.items(), _PENS, strict=False)):
        pen = f"fill:none;stroke:{colour};stroke-width:{width};stroke-linecap:round;stroke-linejoin:round"
        dashed = f"{pen};stroke-dasharray:1 7" if index else f"{pen};stroke:#dde1e7"
        parts += [line(table, chain, dashed) for chain in study.cylinders]
        pins = pen if index < len(runs) - 1 else f"{pen};marker:url(#pin)"
        parts += [line(table, chain, pins) for chain in study.links]
        parts.append(make.path(d=f"M{8 + 190 * index} 17h28", style=pen))
        parts.append(make.text(label, x=str(50 + 190 * index), y="22", fill="#1d232c"))
    picture = make.svg(*parts, viewBox=f"0 0 {_WIDTH} {height}", style="font:15px system-ui,sans-serif")
    return f"data:image/svg+xml;base64,{base64.b64encode(etree.tostring(picture)).decode()}"
