"""AdamW, gradient clipping and the learning rate's schedule."""

import math
from collections.abc import Iterable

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
            eps, wd = grp["eps"], grp["weight_decay"]
            for p in grp["params"]:
                if p.grad is None:
                    continue
                g = p.grad
                st = self.state[p]
                if len(st) == 0:
                    st["t"] = 0
                    st["m"] = torch.zeros_like(p)
                    st["v"] = torch.zeros_like(p)
                st["t"] += 1
                t = st["t"]
                m, v = st["m"], st["v"]
                m.mul_(b1).add_((1 - b1) * g)
                v.mul_(b2).add_((1 - b2) * g * g)
                mhat = m / (1 - b1**t)
                vhat = v / (1 - b2**t)
                upd = mhat / (vhat.sqrt() + eps)
                p.mul_(1 - lr * wd)
                p.sub_(lr * upd)


@torch.no_grad()
def clip_gradients(parameters: Iterable[Tensor], max_norm: float) -> float:
    """Scales the gradients in place, so that their joint norm is at most max_norm > 0.

    Returns the norm from before. `parameters` may be a generator, as model.parameters() is. One
    whose grad is None is left out, and if all are, the norm is 0.
    """
    gs = [w.grad for w in parameters if w.grad is not None]
    sq = 0.0
    for gr in gs:
        sq += (gr**2).sum().item()
    size = math.sqrt(sq)
    if size > max_norm:
        for one in gs:
            one.mul_(max_norm / size)
    return size


def learning_rate(step: int, peak: float, floor: float, warmup: int, total: int) -> float:
    """The rate for a step >= 0, where 0 <= warmup < total.

    It rises in a line from 0 at step 0 to the peak at step `warmup`, falls along half a cosine
    wave to the floor at step `total`, and stays there. With warmup = 0 it starts at the peak.
    """
    if step < warmup:
        return peak * step / warmup
    if step >= total:
        return floor
    r = (step - warmup) / (total - warmup)
    wave = (1 + math.cos(math.pi * r)) / 2
    return floor + (peak - floor) * wave
