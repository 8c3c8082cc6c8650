"""AdamW, gradient clipping and the learning rate's schedule."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor


class AdamW(torch.optim.Optimizer):
    """Adam, with the weight decay kept apart from the gradient."""

    def __init__(
        self,
        params: Iterable[Tensor] | Iterable[dict],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self) -> None:
        """Updates in place each parameter that has a gradient, and leaves the gradients alone.

        Each dict in self.param_groups has "params" and the four settings, which may change
        between steps. Keep all that you remember about a parameter in self.state[parameter].
        """
        for grp in self.param_groups:
            lr = grp["lr"]
            b1, b2 = grp["betas"]
            eps = grp["eps"]
            wd = grp["weight_decay"]
            for w in grp["params"]:
                if w.grad is None:
                    continue
                dw = w.grad
                mem = self.state[w]
                if len(mem) == 0:
                    mem["t"] = 0
                    mem["m"] = torch.zeros_like(w)
                    mem["v"] = torch.zeros_like(w)

                mem["t"] += 1
                t = mem["t"]
                mem["m"] = b1 * mem["m"] + (1 - b1) * dw
                mem["v"] = b2 * mem["v"] + (1 - b2) * dw**2
                mhat = mem["m"] / (1 - b1**t)
                vhat = mem["v"] / (1 - b2**t)
                # print(t, mhat, vhat)

                w *= 1 - lr * wd
                w -= lr * mhat / (torch.sqrt(vhat) + eps)


@torch.no_grad()
def clip_gradients(parameters: Iterable[Tensor], max_norm: float) -> float:
    """Scales the gradients in place, so that their joint norm is at most max_norm > 0.

    Returns the norm from before. `parameters` may be a generator, as model.parameters() is. One
    whose grad is None is left out, and if all are, the norm is 0.
    """
    grads = [p.grad for p in parameters if p.grad is not None]
    nrm = 0.0
    for g in grads:
        nrm += (g**2).sum().item()
    nrm = float(np.sqrt(nrm))
    # print("grad norm", nrm)
    if nrm > max_norm:
        for g in grads:
            g *= max_norm / nrm
    return nrm


def learning_rate(step: int, peak: float, floor: float, warmup: int, total: int) -> float:
    """The rate for a step >= 0, where 0 <= warmup < total.

    It rises in a line from 0 at step 0 to the peak at step `warmup`, falls along half a cosine
    wave to the floor at step `total`, and stays there. With warmup = 0 it starts at the peak.
    """
    if step < warmup:
        return peak * step / warmup
    frac = (step - warmup) / (total - warmup)
    frac = min(frac, 1.0)
    frac = (1 + np.cos(np.pi * frac)) / 2
    return float(floor + (peak - floor) * frac)
