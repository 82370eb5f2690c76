"""Models as tables with one row per transition: state, action, next_state, probability, reward."""

import csv
import difflib
import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabular_envs import arrays
from tabular_envs.arrays import Floats
from tabular_envs.formats.headings import clean
from tabular_envs.formats.sheet import TRUTH, Sheet
from tabular_envs.mdp import MDP
from tabular_envs.outcomes import Outcomes, check_size

TOLERANCE = 0.005
"""How far from 1 rounded probabilities may sum. They are then rescaled."""

_BERNOULLI = -math.inf  # the noise column's word, as a value that no number parses to
_FORMULA = r"'*[-=+@]"


def read(path: Path) -> dict[str, Any]:
    """The arguments of `MDP` that the table gives."""
    sheet = Sheet(path)
    state_names, (states, next_states) = _indices(sheet, "state", "next_state")
    action_names, (actions,) = _indices(sheet, "action")
    steps, first_step = _steps(sheet)
    shape = (int(steps.max()) + 1, len(state_names), len(action_names))
    check_size(math.prod(shape))
    rows = np.ravel_multi_index((steps, states, actions), shape)
    stepwise = "step" in sheet.columns

    def describe(row: Any) -> str:
        h, s, a = np.unravel_index(row, shape)
        return f"state {state_names[s]!r}, action {action_names[a]!r}" + (f", step {h + first_step}" * stepwise)

    probabilities, rewards = sheet.numbers("probability"), sheet.numbers("reward")
    sheet.require("probability", (probabilities >= 0) & (probabilities <= 1 + TOLERANCE), "in [0, 1]")
    terminal = np.nan_to_num(sheet.numbers("terminal", TRUTH))
    sheet.require("terminal", np.isin(terminal, (0, 1)), "true or false")

    # A state that only ends episodes needs no rows. It absorbs, for the sake of planners that visit it anyway.
    rowless = np.bincount(states, minlength=shape[1]) == 0
    for entry in np.flatnonzero(rowless[next_states] & (terminal == 0))[:1]:
        name = state_names[next_states[entry]]
        near = difflib.get_close_matches(name, [state_names[s] for s in np.flatnonzero(~rowless)], 1)
        hint = (
            f"did you mean {near[0]!r}?" if near and not name.isdigit() else "add them, or mark it in a column terminal"
        )
        sheet.refuse(entry, f"next_state {name!r} has no rows of its own: {hint}")
    added = np.flatnonzero(np.broadcast_to(rowless[:, None], shape))
    listed = np.bincount(np.append(rows, added), minlength=math.prod(shape)) > 0
    if not listed.all():
        _, s, a = np.unravel_index(np.argmin(listed), shape)
        state_line, action_line = sheet.lines[np.argmax(states == s)], sheet.lines[np.argmax(actions == a)]
        raise ValueError(
            f"there is no row for {describe(np.argmin(listed))}, and every state needs every action "
            f"(that state is first in row {state_line}, that action in row {action_line})"
        )

    sums = np.bincount(rows, probabilities)[rows]
    for entry in np.flatnonzero(abs(sums - 1) > TOLERANCE + 1e-12)[:1]:
        lines = [str(sheet.lines[i]) for i in np.flatnonzero(rows == rows[entry])]
        raise ValueError(
            f"row{'s' * (len(lines) > 1)} {', '.join(lines[:8])}{', ...' * (len(lines) > 8)}: the probabilities of "
            f"{describe(rows[entry])} sum to {sums[entry]:.6g}, not to 1 within {TOLERANCE}"
        )
    if arrays.needs_rescaling(sums):
        probabilities = probabilities / sums

    base_rewards = np.zeros(shape if stepwise else shape[1:])
    base_rewards.flat[rows] = rewards
    by_outcome = (base_rewards.flat[rows] != rewards).any()
    outcomes = Outcomes.from_entries(
        base_rewards.shape,
        np.append(rows, added),
        np.append(next_states, np.unravel_index(added, shape)[1]),
        np.append(probabilities, np.ones(len(added))),
        np.append(rewards, np.zeros(len(added))) if by_outcome else None,
        np.append(terminal, np.ones(len(added))),
    )
    return {
        "transitions": outcomes,
        "rewards": np.zeros(outcomes.shape) if by_outcome else base_rewards,
        "initial_distribution": _start(sheet, states, shape[1]),
        "reward_noise": _noise(sheet, rows, outcomes.shape),
        "state_names": _unless_plain(state_names),
        "action_names": _unless_plain(action_names),
    } | _settings(sheet, shape[0] if stepwise else None)


def encode(mdp: MDP, separator: str) -> bytes:
    """A table with the optional columns that the model needs."""
    states, actions = _cells(mdp.state_names, mdp.n_states), _cells(mdp.action_names, mdp.n_actions)
    stepwise = mdp.step_dependent or np.ndim(mdp.noise) == 3  # type: ignore[arg-type]
    steps = mdp.horizon if stepwise else 1
    check_size(8 * len(mdp.outcomes.probabilities) * (steps if len(mdp.outcomes.shape) == 2 else 1))
    tables = (mdp.horizon, mdp.n_states, mdp.n_actions)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    for h in range(steps):
        outcomes = mdp.outcomes.at_step(h)
        rows = outcomes.rows()
        s, a = np.divmod(rows, mdp.n_actions)
        columns: dict[str, Any] = {"step": [h] * len(rows)} if stepwise else {}
        columns |= {"state": states[s], "action": actions[a], "next_state": states[outcomes.next_states]}
        columns["probability"] = map(_plain, outcomes.probabilities)
        columns["reward"] = map(_plain, outcomes.payments(np.broadcast_to(mdp.base_rewards, tables)[h]))
        if mdp.outcomes.terminal.any():
            columns["terminal"] = outcomes.terminal.astype(int)
        if mdp.bernoulli:
            columns["noise"] = ["bernoulli"] * len(rows)
        elif mdp.noise is not None:
            columns["noise"] = map(_plain, np.broadcast_to(mdp.noise, tables)[h].take(rows))
        columns["start"] = map(_plain, mdp.initial_distribution[s])
        for name, value in zip(("horizon", "reward_low", "reward_high"), (mdp.horizon, *mdp.reward_range), strict=True):
            columns[name] = [_plain(value) if h == 0 else ""] + [""] * (len(rows) - 1)
        if h == 0:
            writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    return text.getvalue().encode("utf-8-sig")


def _label(text: str) -> str:
    """Whole numbers in one spelling (7, 7.0, 7.0e+00), and names without the apostrophe that kept them text."""
    whole = re.fullmatch(r"[-+]?\d{1,15}([.,](?!000$)0+)?|\d\.\d+e\+0\d", text)
    if whole and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return text[1:] if re.match("'" + _FORMULA, text) else text


def _indices(sheet: Sheet, *names: str) -> tuple[list[str], list[NDArray[np.intp]]]:
    """Number the labels of columns, whatever their letter case: by value if all are integers, else as they come."""
    columns = [sheet.parse(name, _label) for name in names]
    spellings = dict.fromkeys(label for column in columns for label in column)
    labels: dict[str, str] = {}
    for label in spellings:
        labels.setdefault(label.casefold(), label)
    numbered = all(re.fullmatch(r"-?\d{1,15}", label) for label in labels)
    order = {key: i for i, key in enumerate(sorted(labels, key=int) if numbered else labels)}
    indices = {label: order[label.casefold()] for label in spellings}
    return [labels[key] for key in order], [np.array([indices[label] for label in column]) for column in columns]


def _unless_plain(names: list[str]) -> list[str] | None:
    return None if names == [str(i) for i in range(len(names))] else names


def _steps(sheet: Sheet) -> tuple[NDArray[np.intp], int]:
    """Each row's step from 0, and the number that the file counts from."""
    steps = sheet.numbers("step") if "step" in sheet.columns else np.zeros(len(sheet.lines))
    first = int(steps.min() >= 1)
    valid = (steps == np.floor(steps)) & (steps >= 0) & (steps - first < len(np.unique(steps)))
    sheet.require("step", valid, "a whole number, counting from 0 or 1 with none left out")
    return steps.astype(np.intp) - first, first


def _by_group(sheet: Sheet, name: str, values: Floats, groups: NDArray[np.intp], size: int) -> Floats:
    """One value for each group of rows. It may be written in any or all of them; the others are empty or 0."""
    given = np.nan_to_num(values, neginf=_BERNOULLI) != 0
    table = np.zeros(size)
    table[groups[given][::-1]] = values[given][::-1]
    sheet.require(name, ~given | (values == table[groups]), "the same as in the earlier rows that it belongs with")
    return table


def _start(sheet: Sheet, states: NDArray[np.intp], n_states: int) -> Floats | None:
    if "start" not in sheet.columns:
        return None
    values = sheet.numbers("start", TRUTH)
    sheet.require("start", ~(values < 0), "a probability")
    start = _by_group(sheet, "start", values, states, n_states)
    if abs(start.sum() - 1) > TOLERANCE + 1e-12:
        raise ValueError(f"start sums to {start.sum():.6g} over the states, not to 1 within {TOLERANCE}")
    return start / start.sum() if arrays.needs_rescaling(start.sum()) else start


def _noise(sheet: Sheet, rows: NDArray[np.intp], shape: tuple[int, ...]) -> Floats | str:
    values = sheet.numbers("noise", {"bernoulli": _BERNOULLI})
    if (values == _BERNOULLI).any():
        sheet.require("noise", (values == _BERNOULLI) | np.isnan(values), "bernoulli, as in other rows")
        return "bernoulli"
    sheet.require("noise", ~(values < 0), "a standard deviation or bernoulli")
    return _by_group(sheet, "noise", values, rows, math.prod(shape)).reshape(shape)


def _settings(sheet: Sheet, steps: int | None) -> dict[str, Any]:
    """What the columns that hold one value for the whole model say."""
    found = {}
    for name in ("horizon", "reward_low", "reward_high"):
        values = sheet.numbers(name)
        if name == "horizon":
            sheet.require(name, ~(values < 1) & ~(values % 1 > 0), "a whole number of steps")
        for value in values[~np.isnan(values)][:1]:
            sheet.require(name, np.isnan(values) | (values == value), f"{value:g}, as in an earlier row")
            found[name] = int(value) if value.is_integer() else float(value)
    if steps is not None and found.setdefault("horizon", steps) != steps:
        raise ValueError(f"the horizon is {found['horizon']}, but the column step has {steps} steps")
    if ("reward_low" in found) != ("reward_high" in found):
        raise ValueError("reward_low and reward_high must be given together")
    declared = {"reward_range": (found.pop("reward_low"), found.pop("reward_high"))} if "reward_low" in found else {}
    return found | declared


def _cells(names: tuple[str, ...] | None, size: int) -> NDArray[Any]:
    """Names as cells. An apostrophe keeps a spreadsheet from taking one for a formula."""
    cells = ["'" + name if re.match(_FORMULA, name) else name for name in map(clean, names or map(str, range(size)))]
    if len({_label(cell).casefold() for cell in cells} - {""}) < size:
        raise ValueError("a table cannot hold names that are empty or differ only in case or spacing: save an .npz")
    return np.array(cells, object)


def _plain(number: float) -> str:
    """The shortest exact digits, with a fourth decimal where three could pass for thousands."""
    return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(float(number)).removesuffix(".0"))
