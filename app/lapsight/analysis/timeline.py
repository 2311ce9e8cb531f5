"""The phases of a whole recording, each second judged by what came before and after it."""

from dataclasses import dataclass

import numpy as np

from lapsight.analysis.intervals import Seconds, run_starts
from lapsight.analysis.phase_chain import PhaseChain
from lapsight.analysis.samples import Samples
from lapsight.arrays import Flags, Floats, Integers
from lapsight.network.manifest import Manifest

LONGEST_HOLD_S = 4
"""A frame speaks for the seconds since the one before it, up to this many."""
_SHORTEST_PHASE_S = 4
_WHOLE_OPERATION_ODDS = 0.8
_CLIP_ODDS = 0.02


@dataclass(frozen=True)
class Timeline:
    """Segment `i` has phase `phases[i]`, from `edges[i]` to `edges[i + 1]`."""

    edges: Seconds
    phases: Integers

    def __len__(self) -> int:
        return len(self.phases)

    @classmethod
    def merged(cls, edges: Seconds, phases: Integers) -> "Timeline":
        starts = run_starts(phases)
        return cls(np.append(edges[starts], edges[-1]), phases[starts])

    def at(self, times: Seconds) -> Integers:
        return self.phases[np.searchsorted(self.edges[1:-1], times, side="right")]

    def painted(self, phase: int, start_s: float, end_s: float) -> "Timeline":
        edges = np.union1d(self.edges, [start_s, min(end_s, self.edges[-1])])
        is_painted = (edges[:-1] >= start_s) & (edges[:-1] < end_s)
        return Timeline.merged(edges, np.where(is_painted, phase, self.at(edges[:-1])))


def decode_timeline(
    samples: Samples, manifest: Manifest, duration_s: float
) -> tuple[Timeline, Floats]:
    """The timeline, and the phases' probabilities in each second.

    The timeline is empty if the bundle has no phases, or if nothing is inside the body.
    """
    count = max(int(np.ceil(duration_s)), 1)
    if not manifest.phases or not samples.in_body.any():
        nothing = Timeline(np.zeros(1), np.zeros(0, np.int64))
        return nothing, np.zeros((count, len(manifest.phases)), np.float32)
    chain = PhaseChain(manifest)
    odds = _WHOLE_OPERATION_ODDS if duration_s > _shortest_operation_s(manifest) else _CLIP_ODDS
    second_of_sample = samples.time_s.astype(np.int64).clip(0, count - 1)
    likelihoods = _likelihoods(chain, samples, second_of_sample, count)
    probabilities = _smooth(chain, likelihoods, odds) @ chain.phase_of_state

    latest_sample = np.searchsorted(second_of_sample, np.arange(count), side="right") - 1
    is_seen = samples.in_body[latest_sample.clip(0)]
    is_seen[second_of_sample[samples.in_body]] = True
    phases = _carried(probabilities.argmax(axis=1), is_seen)
    lengths = np.diff(run_starts(phases), append=count)
    phases = _carried(phases, (lengths >= min(_SHORTEST_PHASE_S, lengths.max())).repeat(lengths))
    edges = np.append(np.arange(count, dtype=np.float64), duration_s)
    return Timeline.merged(edges, phases), probabilities


def _shortest_operation_s(manifest: Manifest) -> float:
    """A recording that is shorter than this is a clip, which may lie anywhere."""
    operations = manifest.phase_statistics.operations if manifest.phase_statistics else []
    return min((sum(each.seconds.values()) for each in operations), default=0) / 2


def _likelihoods(chain: PhaseChain, samples: Samples, seconds: Integers, count: int) -> Floats:
    """A row a second, however many frames it has; ones where nothing was seen."""
    seen, starts, frames = np.unique(
        seconds[samples.in_body], return_index=True, return_counts=True
    )
    tools, phases = (
        np.add.reduceat(probabilities[samples.in_body], starts) / np.float32(frames[:, None])
        for probabilities in (samples.tool_probabilities, samples.phase_probabilities)
    )
    held_s = np.diff(seen, prepend=seen[0] - 1).clip(1, LONGEST_HOLD_S).astype(np.float32)
    likelihoods = np.ones((count, len(chain.transitions)), np.float32)
    likelihoods[seen] = chain.likelihood(tools, phases, held_s[:, None])
    return likelihoods


def _smooth(chain: PhaseChain, likelihoods: Floats, whole_operation_odds: float) -> Floats:
    """The forward-backward algorithm."""
    beliefs = np.empty_like(likelihoods)
    expected = chain.opening(whole_operation_odds)
    for belief, likelihood in zip(beliefs, likelihoods, strict=True):
        np.multiply(expected, likelihood, out=belief)
        belief /= belief.sum()
        expected = belief @ chain.transitions
    hindsight = chain.closing(whole_operation_odds)
    for belief, likelihood in zip(beliefs[::-1], likelihoods[::-1], strict=True):
        belief *= hindsight
        hindsight = chain.transitions @ (hindsight * likelihood)
        hindsight /= hindsight.max()
    beliefs /= beliefs.sum(axis=1, keepdims=True)
    return beliefs


def _carried(phases: Integers, is_known: Flags) -> Integers:
    """Unknown seconds keep the phase before them; at the start, they take the first known one."""
    latest_known = np.where(is_known, np.arange(len(phases)), is_known.argmax())
    return phases[np.maximum.accumulate(latest_known)]
