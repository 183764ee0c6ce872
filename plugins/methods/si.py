"""Synaptic Intelligence (Zenke, Poole and Ganguli, 2017), as an example of a method of your own."""

from clrepro import Method


class SI(Method):
    title = "SI"

    class Settings(Method.Settings):
        strength: float = 0.1  # c
        damping: float = 0.1  # ξ

    def setup(self):
        self.anchor = self.model.theta.clone()
        self.credit = self.anchor.new_zeros(self.anchor.shape)  # ω: each weight's cut of the loss
        self.importance = self.credit.clone()  # Ω

    def update(self, batch):
        s, g = self.settings, self.model.gradient(batch)
        penalised = g + 2 * s.strength * self.importance * (self.model.theta - self.anchor)
        self.model.descend(penalised, s.lr)
        self.credit += s.lr * g * penalised  # −g·Δθ

    def end_task(self, data):
        moved = self.model.theta - self.anchor
        self.importance += self.credit / (moved**2 + self.settings.damping)
        self.credit.zero_()
        self.anchor = self.model.theta.clone()
