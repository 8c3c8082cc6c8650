"""AdamW, gradient clipping and the learning rate's schedule."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor


def ema(prev, fresh, beta):
    return beta * prev + (1 - beta) * fresh


def grads_of(ps):
    found = []
    for p in ps:
        if p.grad is not None:
            found.append(p.grad)
    return found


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
            eta = grp["lr"]
            b1, b2 = grp["betas"]
            tiny = grp["eps"]
            lam = grp["weight_decay"]
            for w in grp["params"]:
                if w.grad is None:
                    continue
                g = w.grad
                mem = self.state[w]
                if len(mem) == 0:  # first time
                    mem["count"] = 0
                    mem["m"] = torch.zeros_like(w)
                    mem["v"] = torch.zeros_like(w)

                mem["count"] += 1
                t = mem["count"]
                mem["m"] = ema(mem["m"], g, b1)
                mem["v"] = ema(mem["v"], g * g, b2)

                # bias correction
                m_hat = mem["m"] / (1 - b1**t)
                v_hat = mem["v"] / (1 - b2**t)
                direction = m_hat / (v_hat.sqrt() + tiny)

                w.mul_(1 - eta * lam)
                w.sub_(eta * direction)


@torch.no_grad()
def clip_gradients(parameters: Iterable[Tensor], max_norm: float) -> float:
    """Scales the gradients in place, so that their joint norm is at most max_norm > 0.

    Returns the norm from before. `parameters` may be a generator, as model.parameters() is. One
    whose grad is None is left out, and if all are, the norm is 0.
    """
    plist = list(parameters)
    sq_sum = 0.0
    for gr in grads_of(plist):
        sq_sum += (gr**2).sum().item()
    big_norm = math.sqrt(sq_sum)

    if big_norm > max_norm:
        shrink = max_norm / big_norm
        for gr in grads_of(plist):
            gr.mul_(shrink)
    return big_norm


def learning_rate(step: int, peak: float, floor: float, warmup: int, total: int) -> float:
    """The rate for a step >= 0, where 0 <= warmup < total.

    It rises in a line from 0 at step 0 to the peak at step `warmup`, falls along half a cosine
    wave to the floor at step `total`, and stays there. With warmup = 0 it starts at the peak.
    """
    if step < warmup:
        return peak * step / warmup
    if step >= total:
        return floor
    # cosine part
    done = step - warmup
    span = total - warmup
    frac = done / span
    wave = (1 + math.cos(math.pi * frac)) / 2
    return floor + (peak - floor) * wave
