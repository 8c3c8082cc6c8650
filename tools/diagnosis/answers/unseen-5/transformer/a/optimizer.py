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
        for group in self.param_groups:
            lr, eps, wd = group["lr"], group["eps"], group["weight_decay"]
            b1, b2 = group["betas"]
            for p in group["params"]:
                if p.grad is None:
                    continue
                g, st = p.grad, self.state[p]
                if not st:
                    st.update(t=0, m=torch.zeros_like(p), v=torch.zeros_like(p))
                st["t"] += 1
                t, m, v = st["t"], st["m"], st["v"]
                m.mul_(b1).add_(g, alpha=1 - b1)
                v.mul_(b2).addcmul_(g, g, value=1 - b2)
                # print(t, m, v)
                m_hat = m / (1 - b1**t)
                denom = (v / (1 - b2**t)).sqrt_().add_(eps)
                p.mul_(1 - lr * wd)
                p.addcdiv_(m_hat, denom, value=-lr)


@torch.no_grad()
def clip_gradients(parameters: Iterable[Tensor], max_norm: float) -> float:
    """Scales the gradients in place, so that their joint norm is at most max_norm > 0.

    Returns the norm from before. `parameters` may be a generator, as model.parameters() is. One
    whose grad is None is left out, and if all are, the norm is 0.
    """
    grads = [p.grad for p in parameters if p.grad is not None]
    sq = 0.0
    for gr in grads:
        sq += torch.einsum("i,i->", gr.flatten(), gr.flatten()).item()
    norm = math.sqrt(sq)
    # print("gnorm", norm)
    if norm > max_norm:
        for gr in grads:
            gr.mul_(max_norm / norm)
    return norm


def learning_rate(step: int, peak: float, floor: float, warmup: int, total: int) -> float:
    """The rate for a step >= 0, where 0 <= warmup < total.

    It rises in a line from 0 at step 0 to the peak at step `warmup`, falls along half a cosine
    wave to the floor at step `total`, and stays there. With warmup = 0 it starts at the peak.
    """
    if step < warmup:
        return peak * step / warmup
    r = min((step - warmup) / (total - warmup), 1.0)
    # print(step, r)
    return floor + (peak - floor) * (1 + math.cos(math.pi * r)) / 2
