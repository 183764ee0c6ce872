"""A plugin that uses the whole interface of the first release."""

from clrepro import Method


class Pull(Method):
    title = "Pull"

    class Settings(Method.Settings):
        strength: float = 0.5

    def setup(self):
        self.anchor = self.model.theta.clone()
        self.weight = self.anchor.new_zeros(self.anchor.shape)
        self.kept = []
        self._seen = 0

    def begin_task(self, data):
        self._seen = len(data)

    def update(self, batch):
        s, half = self.settings, batch[: len(batch) // 2]
        g = self.model.gradient(batch.plus(half), extra=lambda z: z.square().mean() / 100)
        self.model.descend(g + s.strength * self.weight * (self.model.theta - self.anchor), s.lr)
        self.model.step(half, s.lr * self.rng.uniform())

    def end_task(self, data):
        self.weight += self.model.fisher(data)
        self.anchor = self.model.theta.clone()
        self.kept.append(self.model.snapshot())
        batch = next(data.batches(self._seen))
        self.traces.setdefault("logit", []).append(self.model.predict(batch).max().item())
        self.traces["layers"] = [len(self.model.flat.views(self.weight))]

    def weights_for(self, task):
        return self.kept[task]
