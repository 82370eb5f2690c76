"""The options in files of format 1, in today's words. What they left implicit or called "auto" is spelt out."""

from typing import Any

from tabular_agents.registry import AGENTS

_HOEFFDING = {"bonus_scale": "0.5/H^1.5"}
_BERNSTEIN = {"bonus_scale": "0.9/H^0.5", "variance_floor": "1/H"}
_AUTO: dict[tuple[str, str | None], dict[str, Any]] = {
    ("ucb-q-hoeffding", None): _HOEFFDING,
    ("ucb-q-bernstein", None): _BERNSTEIN,
    ("ucb2-q", "hoeffding"): _BERNSTEIN | _HOEFFDING,
    ("ucb2-q", "bernstein"): _BERNSTEIN,
    ("ucb-q-advantage", None): {"bonus_scale": "0.15/H", "variance_scale": "3*H", "reference_visits": "5*H^2"},
    ("ucbmq", "simple"): {"bonus_scale": 0.7},
    ("ucbmq", "bernstein"): {"bonus_scale": "4e-05/H^2"},
    ("q-early-settled-advantage", None): {"bonus_scale": "0.55/H^1.5", "variance_scale": "0.8*H^1.5"},
    ("randql", None): {"inflation": "H+1"},
}
_WITH_REGROWTH = {
    "ucbvi-ch": ["simplified"],
    "ucbvi-gp": ["simplified", "tutorial", "bernstein"],
    "rlsvi": ["simplified"],
}
"""With these agents' other bonuses, `regrowth` did nothing."""
_SAME_DEFAULTS = ("scout", "psrl", "rtdp", "eps-greedy", "random", "oracle", "sb3-dqn", "sb3-ppo")


def present_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    bonus = options.get("bonus")
    spelt = {key: value for key, value in _AUTO.get((name, bonus), {}).items() if options.get(key) == "auto"}
    if name == "ucbmq":
        spelt["lower_order_scale"] = 1.0
    if name in _WITH_REGROWTH and bonus not in _WITH_REGROWTH[name] and "regrowth" in options:
        spelt["regrowth"] = False
    return options | spelt


def departures(name: str, preset: str | None) -> dict[str, str]:
    """From today's default, as far as a stored record's name and preset tell."""
    if name not in AGENTS or preset is None:
        return {}
    if preset != "practical":
        return {"preset": preset}
    return {} if name in _SAME_DEFAULTS else {"defaults": "0.1.0"}
