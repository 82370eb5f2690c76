"""What the headings of a table mean, and which of them must not be passed over."""

import difflib
import re
import unicodedata

REQUIRED = ("state", "action", "next_state", "probability", "reward")
SYNONYMS = {
    "state": ("s", "from", "from_state", "current_state"),
    "action": ("a",),
    "next_state": ("s'", "s_next", "next_s", "state'", "next", "to", "to_state", "new_state"),
    "probability": ("p", "prob", "transition_probability"),
    "reward": ("r",),
    "step": ("h", "time_step"),
    "terminal": ("terminated", "done", "is_terminal"),
    "start": ("initial", "start_probability", "initial_probability", "initial_distribution"),
    "noise": ("reward_noise",),
    "horizon": (),
    "reward_low": (),
    "reward_high": (),
}

UNREAD = {
    "a discount": "discount discounts discounting discounted gamma γ beta β",
    "costs": "cost costs penalty penalties loss losses expense expenses",
    "terminal values or endings": "terminal final salvage scrap absorbing goal end ends ending finished truncated",
    "the available actions": "available availability unavailable allowed disallowed permitted forbidden valid invalid "
    "legal illegal feasible infeasible admissible enabled disabled possible active mask masked",
    "the start": "start starting initial init",
    "reward noise": "noise std stdev stddev sd sigma σ deviation variance var",
    "further rewards": "reward rewards payoff utility bonus revenue profit",
    "steps or durations": "step steps stage epoch period duration sojourn horizon",
    "several models": "idoutcome scenario",
}
"""Words that, in the heading of a column that is not read, suggest that it belongs to the model."""

ADVICE = {
    "a discount": "Models are not discounted: remove it to plan without one",
    "costs": "Subtract costs in the column reward",
    "terminal values or endings": "Mark endings in a column terminal, and add their values to the reward",
    "the available actions": "Every state has every action: repeat an available action's rows for the others",
    "the start": "Give each state's probability of being first in a column start",
    "reward noise": "Give the standard deviation in a column noise",
    "further rewards": "Add them to the column reward",
    "steps or durations": "Each transition takes one step, which a column step may number",
    "several models": "Keep one model in each file",
}

_MEANINGS = {word: meaning for meaning, words in UNREAD.items() for word in words.split()}
_RUN_TOGETHER = re.compile("discount|terminal|available")
_NOTE = re.compile(r"#|note|comment|remark|description")


def _key(heading: str) -> str:
    return re.sub(r"\(.*\)|[^\w']|_", "", clean(heading).casefold())


def clean(cell: str) -> str:
    """A cell without stray spaces and typographic look-alikes."""
    return " ".join(unicodedata.normalize("NFKC", cell).replace("\u2019", "'").split())


_COLUMNS = {_key(heading): name for name, others in SYNONYMS.items() for heading in (name, *others)}


def column(heading: str) -> str | None:
    """The known column that a heading names."""
    return _COLUMNS.get(_key(heading))


def positions(header: list[str]) -> dict[str, int]:
    """Where each known column is."""
    found: dict[str, int] = {}
    for position, heading in enumerate(header):
        name = column(heading)
        if name and found.setdefault(name, position) != position:
            raise ValueError(f"the columns {header[found[name]]!r} and {heading!r} both give the {name}")
    absent = {key: name for key, name in _COLUMNS.items() if name not in found}
    for position, heading in enumerate(header):
        if position not in found.values() and (near := difflib.get_close_matches(_key(heading), absent, 1, 0.85)):
            raise ValueError(f"unknown column {heading!r}: did you mean {absent[near[0]]!r}?")
    return found


def unread(header: list[str]) -> dict[int, str]:
    """Where the other columns are that seem to change the model, and what each seems to give."""
    found = {}
    for position, heading in enumerate(map(clean, header)):
        if column(heading) or _NOTE.match(heading.casefold()):
            continue
        words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
        words += _RUN_TOGETHER.findall(_key(heading))
        words += [
            near for word in words if len(word) > 6 for near in difflib.get_close_matches(word, _MEANINGS, 1, 0.87)
        ]
        if meanings := [meaning for word, meaning in _MEANINGS.items() if word in words]:
            found[position] = meanings[0]
    return found
