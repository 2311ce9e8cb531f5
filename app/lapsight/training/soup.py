"""The mean of several runs' weights. From one start, it generalises better than any one run."""

import torch

_START, _SUM = 0, 1


class Soup:
    def __init__(self, network: torch.nn.Module, runs: int) -> None:
        """Takes what the network has set to learn, with its batch norms' statistics."""
        self._runs = runs
        self._live = {
            name: tensor.data
            for name, tensor in network.state_dict(keep_vars=True).items()
            if runs > 1 and (tensor.requires_grad or name.endswith(("running_mean", "running_var")))
        }
        self.kept = {name: torch.stack([live, 0 * live]) for name, live in self._live.items()}
        """Each tensor as the runs start with it, and summed over those that have ended."""

    def end_run(self, number: int) -> None:
        """Sets the network back to the start or, after the last run, to the mean."""
        # Every sum comes first, since one tensor can have two names, as BEiT's last norm does.
        for name, live in self._live.items():
            self.kept[name][_SUM] += live
        for name, live in self._live.items():
            kept = self.kept[name]
            live.copy_(kept[_START] if number < self._runs else kept[_SUM] / self._runs)
