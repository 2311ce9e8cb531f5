"""The phase and tracks of a live stream, from the past alone."""

import numpy as np

from lapsight.analysis.phase_chain import PhaseChain
from lapsight.analysis.timeline import LONGEST_HOLD_S
from lapsight.analysis.tracks import Tracker
from lapsight.arrays import Floats
from lapsight.network.manifest import Manifest
from lapsight.results import FrameResult, Phase

_FROM_THE_START_ODDS = 0.3
# Another phase must be this many times likelier to take over, so that the name doesn't flicker.
_TAKEOVER_RATIO = 3.0
_LONGEST_PAUSE_S = 300


class LiveAnalysis:
    """The state of one stream. Its size does not grow."""

    def __init__(self, manifest: Manifest) -> None:
        self._tools = manifest.tools
        self._tracker = Tracker()
        self._phase = LivePhase(manifest) if manifest.phases else None

    def update(self, time_s: float, result: FrameResult) -> FrameResult:
        """`result` with the live phase, and a track on each box. Times must not decrease."""
        size = (result.width, result.height) * 2
        tracks = self._tracker.update(
            time_s,
            [self._tools.index(box.tool) for box in result.boxes],
            [np.divide(box.xyxy, size).tolist() for box in result.boxes],
        )
        boxes = [
            box.model_copy(update={"track": track})
            for box, track in zip(result.boxes, tracks, strict=True)
        ]
        phase = self._phase.update(time_s, result) if self._phase else None
        return result.model_copy(update={"boxes": boxes, "phase": phase})


class LivePhase:
    """The forward algorithm. The frames of one second are averaged, and count as one."""

    def __init__(self, manifest: Manifest) -> None:
        self._names = manifest.phases
        self._chain = PhaseChain(manifest)
        self._expected = self._belief = self._chain.opening(_FROM_THE_START_ODDS)
        self._second: int | None = None
        self._held_s = 1
        self._frames = 0
        self._sums = np.zeros(len(manifest.tools) + len(manifest.phases), np.float32)
        self._current: Phase | None = None

    def update(self, time_s: float, result: FrameResult) -> Phase | None:
        """Outside the body the phase stays as it was: None, until there has been a view inside."""
        if result.phase is None:
            return self._current
        self._advance_to(int(time_s))
        phases = [result.phase.probabilities[name] for name in self._names]
        self._sums += np.array([tool.probability for tool in result.tools] + phases, np.float32)
        self._frames += 1
        means, split = self._sums / self._frames, len(result.tools)
        belief = self._expected * self._chain.likelihood(means[:split], means[split:], self._held_s)
        self._belief = belief / belief.sum()
        self._current = self._choose(self._belief @ self._chain.phase_of_state)
        return self._current

    def _advance_to(self, second: int) -> None:
        if self._second is not None and (elapsed := second - self._second) > 0:
            self._expected = self._belief
            for _ in range(min(elapsed, _LONGEST_PAUSE_S)):
                self._expected = self._expected @ self._chain.transitions
            self._held_s = min(elapsed, LONGEST_HOLD_S)
            self._frames = 0
            self._sums[:] = 0
        self._second = second

    def _choose(self, beliefs: Floats) -> Phase:
        probabilities = dict(zip(self._names, beliefs.astype(float).round(4).tolist(), strict=True))
        name = self._names[int(beliefs.argmax())]
        if self._current and (
            probabilities[name] < _TAKEOVER_RATIO * probabilities[self._current.name]
        ):
            name = self._current.name
        return Phase(name=name, probability=probabilities[name], probabilities=probabilities)
