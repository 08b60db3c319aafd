"""Draws each reference model from the values in its FMU, into this folder.

python docs/models/draw.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cosim
from pysurr.modelica.build import build

STEEL, OIL, LOAD, FAINT = "#33475b", "#d9730d", "#c0392b", "#b8c2cc"


class Model:
    """A reference model's variables at its start."""

    def __init__(self, name, **values):
        fmu = build(name)
        numbers = [key for key, each in cosim.describe(fmu).variables.items() if each.type in ("Float64", "Int32")]
        self.table = cosim.run(fmu, values=values, record=numbers, stop=1e-4, step=1e-4)

    def __getitem__(self, name):
        return self.table[name][0]

    def point(self, name):
        return np.array([self[f"{name}[1]"], self[f"{name}[2]"]])

    def at(self, frame):
        return self.point(f"{frame}.r")

    def node(self, structure, index):
        return np.array([self[f"{structure}.position[{index},{axis}]"] for axis in (1, 2)])


def line(*points, color=STEEL, width=4, **style):
    plt.plot(*np.transpose(points), color=color, linewidth=width, solid_capstyle="round", **style)


def pins(*points, size=7):
    plt.plot(*np.transpose(points), "o", markerfacecolor="white", color=STEEL, markersize=size, zorder=5)


def grounds(*points):
    for point in points:
        plt.annotate("▲", point, (0, -2), textcoords="offset points", ha="center", va="top", size=17, color=FAINT)
    pins(*points)


def label(text, point, dx=0, dy=10, color=STEEL):
    plt.annotate(text, point, (dx, dy), textcoords="offset points", ha="center", va="center", color=color, zorder=6)


def arrow(text, point, dx, dy, color=LOAD):
    style = {"arrowstyle": "-|>", "color": color, "linewidth": 1.5, "shrinkB": 4}
    plt.annotate(text, point, (dx, dy), textcoords="offset points", ha="center", color=color, arrowprops=style)


def cylinder(base, eye, barrel):
    line(base, eye, color=OIL, width=2.5)
    line(base, base + (eye - base) * barrel / np.hypot(*(eye - base)), color=OIL, width=8)


def spring(start, end, width, color=OIL):
    start, span = np.array(start), np.subtract(end, start)
    across = np.array([-span[1], span[0]]) / np.hypot(*span) * width
    offsets = [0, 0, *[1, -1] * 4, 0, 0]
    shares = [0, 0.15, *np.linspace(0.19, 0.81, 8), 0.85, 1]
    line(*(start + s * span + o * across for s, o in zip(shares, offsets, strict=True)), color=color, width=1.6)


def block(centre, width, height, text):
    corner = np.subtract(centre, [width / 2, height / 2])
    plt.gca().add_patch(plt.Rectangle(corner, width, height, facecolor=STEEL, zorder=4))
    label(text, centre, dy=0, color="white")


def beam():
    model = Model("beam")
    nodes = [model.node("beam", i) for i in range(1, model["elements"] + 2)]
    tip, length = nodes[-1], model["length"]
    line(*nodes, width=6)
    pins(*nodes, size=4)
    line([0, -0.08], [0, 0.08], color=FAINT, width=8)
    spring(tip, tip - [0, 0.2 * length], 0.02)
    grounds(tip - [0, 0.2 * length])
    arrow("F", nodes[len(nodes) // 2], 0, 40)
    label("u, r", tip, dy=14, color=LOAD)
    label("spring", tip - [0, 0.1], dx=-34, dy=0, color=OIL)
    label(f"{length:g} m, {len(nodes) - 1} elements", nodes[2], dy=-18)


def bicycle():
    plt.gcf().set_size_inches(10, 6.4)
    model = Model("bicycle")

    def node(index):
        return model.node("frame", int(index))

    for element in range(1, 27):
        a, b = (node(model[f"frame.element[{element}].{end}"]) for end in "ab")
        is_swing_arm = element >= 18
        line(a, b, color=FAINT if is_swing_arm else STEEL, width=np.sqrt(model[f"frame.element[{element}].A"]) * 220)
        label(element + (element > 16), (a + b) / 2, *(10 * np.array([a[1] - b[1], b[0] - a[0]]) / np.hypot(*(b - a))))
        pins(a, b, size=3)
        if model[f"frame.element[{element}].a"] == 17:
            pins(a, size=9)
    saddle, handlebar, a, b = (node(model[f"frame.attached[{i}]"]) for i in range(1, 5))
    spring(a, b, 0.015)
    label("17", (a + b) / 2, dy=14, color=OIL)
    label("A", a, dx=8, dy=-9, color=OIL)
    label("B", b, color=OIL)
    grounds(node(model["frame.support[1,1]"]), node(model["frame.support[2,1]"]))
    arrow("F", saddle, 0, 35)
    arrow(f"{model['handlebarShare']:g} F", handlebar, 0, 30)


def crane():
    for z_lift, z_tilt, color in ((30, -110, FAINT), (None, None, STEEL)):
        model = Model("crane", **({"z_lift0": np.radians(z_lift), "z_tilt0": np.radians(z_tilt)} if z_lift else {}))
        top, elbow, lug, tip = model.at("pillarTop"), model.at("boomEnd.b"), model.at("tiltLug.b"), model.at("load")
        foot, middle = model.at("brackets.a"), model.at("brackets.link2")
        line(top, elbow, color=color, width=7)
        line(elbow, lug, tip, color=color, width=5)
        line(foot, middle, lug, color=color, width=2.5)
    base, eye, tilt_base = model.at("liftBase"), model.at("liftEye.b"), model.at("tiltBase.b")
    line([0, 0], top, width=9)
    line([-0.3, 0], [0.3, 0], color=FAINT, width=6)
    for lug_end, root in ((base, [0, base[1]]), (eye, [eye[0], top[1]]), (tilt_base, [tilt_base[0], top[1]])):
        line(lug_end, root, width=2.5)
    cylinder(base, eye, model["lift.stroke"])
    cylinder(tilt_base, middle, model["tilt.stroke"])
    pins(top, elbow, lug, foot, middle, base, eye, tilt_base, size=5)
    label("z_lift", top, dx=-8, dy=16)
    label("z_tilt", elbow, dx=-12, dy=-18)
    label("lift", base, dx=22, dy=18, color=OIL)
    label("tilt", tilt_base, dx=50, dy=22, color=OIL)
    block(tip, 0.75, 0.22, "payload")


def fourbar():
    model = Model("fourbar")
    joints = [model.at(frame) for frame in ("crankPivot", "crankEnd.b", "pins.link2", "rockerPivot")]
    line(*joints)
    cylinder(model.at("cylinderBase"), model.at("eye.b"), model["actuator.stroke"])
    pins(*joints, model.at("eye.b"))
    grounds(joints[0], joints[-1], model.at("cylinderBase"))
    for body, dx, dy in (("crank", -44, 8), ("coupler", -30, 22), ("rocker", -54, -6)):
        label(f"{body}\n{model[f'{body}.length']:g} m, {model[f'{body}.m']:g} kg", model.at(body), dx, dy)
    label("z", joints[0], dx=16, dy=7)
    plt.xlim(left=-2)


def arm():
    model = Model("arm")
    pivot, tip, base = model.at("pivot"), model.at("tip.b"), model.at("cylinderBase")
    line(pivot, tip, width=6)
    line(tip, model.at("pendulum"), width=1.5)
    cylinder(base, model.at("eye.b"), model["actuator.closedLength"])
    pins(model.at("eye.b"))
    grounds(pivot, base)
    block(tip, 0.17, 0.07, f"{model['tipMass.m']:g} kg")
    block(model.at("pendulum") + np.array([0.11, 0]), 0.17, 0.07, f"{model['payload']:g} kg")
    line(model.at("pendulum"), model.at("pendulum") + np.array([0.05, 0]), width=1.5)
    label(f"{model['link.length']:g} m, {model['link.m']:g} kg", model.at("link"), -42, 10)
    label("z1", pivot, dx=38, dy=7)
    label("s", (base + model.at("eye.b")) / 2, dx=-8, dy=-14, color=OIL)


def duffing():
    model = Model("duffing")
    line([0, -0.22], [0, 0.22], color=FAINT, width=8)
    spring([0, 0.1], [1, 0.1], 0.04, STEEL)
    line([0, -0.1], [1, -0.1], width=1.6)
    line([0.42, -0.1], [0.58, -0.1], width=11)
    block([1.18, 0], 0.36, 0.36, f"{model['mass.m']:g} kg")
    label(f"alpha = {model['alpha']:g}, beta = {model['beta']:g}", [0.5, 0.1], dy=26)
    label(f"delta = {model['delta']:g}", [0.5, -0.1], dy=-22)
    line([1.36, 0], [1.7, 0], color=LOAD, width=1.5, marker=">", markevery=[1])
    label("gain·f", [1.55, 0], color=LOAD, dy=12)


def storeys():
    model = Model("storeys")
    for floor in (1, 2, 3):
        for x in (0, 2.4):
            line([x, floor - 1], [x, floor], width=3)
        block([1.2, floor], 2.5, 0.26, f"x{floor}: {model['m']:g} kg")
    line([-0.4, 0], [5.8, 0], color=FAINT, width=6)
    arrow("ag", [-0.4, 0], -36, -3)
    for x in (3.7, 4.3):
        line([x, 0], [x, 1], color=OIL, width=2)
    line([3.7, 1], [4.3, 1], color=OIL, width=6)
    cylinder(np.array([5.6, 1]), np.array([4.3, 1]), 0.7)
    line([5.7, 0], [5.7, 1.2], color=FAINT, width=6)
    line([2.5, 1], [3.6, 1], color=LOAD, width=1.5, linestyle=":")
    label("x1, r", [3.05, 1], color=LOAD)
    label(f"specimen\n{model['me']:g} kg, {model['ke'] / 1e6:g} kN/mm", [4, 1], dy=34, color=OIL)
    label("servo", [5.2, 1], dy=-14, color=OIL)


def draw(drawing, path):
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "models", "font.size": 9}):
        plt.figure(figsize=(7, 4.4))
        drawing()
        plt.axis("off")
        plt.gca().set_aspect("equal")
        plt.savefig(path, bbox_inches="tight", metadata={"Date": None})
        plt.close()


if __name__ == "__main__":
    for each in (beam, bicycle, crane, fourbar, arm, duffing, storeys):
        draw(each, Path(__file__).with_name(f"{each.__name__}.svg"))
