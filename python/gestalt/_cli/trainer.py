"""One step of training, or of validation, on a batch that every rank has."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import numpy
import torch

import gestalt as flow
import gestalt.torch
from gestalt._cli.layout import Layout
from gestalt._cli.messages import UsageError, say
from gestalt._cli.packing import IGNORED, POSITIONS, TARGETS, TOKENS
from gestalt._types import Array


def count_targets(rows: Array) -> int:
    return int((rows[:, TARGETS] != IGNORED).sum())


class Trainer:
    def __init__(self, model: Any, layout: Layout, flags: Any) -> None:
        self.model, self._layout, self._flags = model.train(), layout, flags
        self._meshes = layout.meshes(flags.device)
        self.parameters = {k: p for k, p in model.named_parameters() if p.requires_grad}
        trained = [*self.parameters.values()]
        self.optimizer = flow.optim.AdamW(trained, flags.lr, weight_decay=flags.weight_decay)
        self.scaler = flow.amp.GradScaler(enabled=flags.autocast == "f16")
        base = model.get_base_model() if flags.lora else model
        self._not_in_fp8 = [base.get_output_embeddings()] + [
            module
            for name, module in base.named_modules()
            if name.endswith((".gate", ".router", ".lora_A", ".lora_B"))
        ]
        self._takes_positions = "position_ids" in inspect.signature(base.forward).parameters
        if not self._takes_positions:
            say("warning: this model takes no positions, so the documents of a row see each other")
        if len(self._meshes) > 1 and getattr(base.config, "output_router_logits", False):
            raise UsageError("--pp cannot give the balancing loss of output_router_logits")

    @contextlib.contextmanager
    def _autocast(self) -> Iterator[None]:
        name = self._flags.autocast
        dtype = torch.float16 if name == "f16" else torch.bfloat16
        device, scope = self._flags.device, contextlib.ExitStack()
        with torch.autocast(self.model.device.type, dtype, enabled=name != "off"), scope:
            if name == "fp8":
                scope.enter_context(flow.autocast(device, fp8=True, fp8_except=self._not_in_fp8))
            yield

    def _run(self, rows: Array) -> Any:
        """The mean loss of the batch's targets. Documents of one row do not see each other."""
        parts = numpy.array_split(rows, min(self._layout.micro_batches, len(rows)))
        sbp = self._layout.sbp(cp=1, ep=0, dp=0)

        def placed(part: Array, line: int, stage: int) -> Any:
            plain = torch.from_numpy(part[:, line].astype(numpy.int64))
            return gestalt.torch.to_global(plain, self._meshes[stage], sbp)

        inputs = [{"input_ids": placed(part, TOKENS, 0), "use_cache": False} for part in parts]
        for keywords, part in zip(inputs, parts, strict=True):
            if self._takes_positions and not part[:, POSITIONS, 1:].all():
                keywords["position_ids"] = placed(part, POSITIONS, 0)
        targets = [placed(part, TARGETS, -1) for part in parts]

        def loss(output: Any, number: int) -> Any:
            logits = output.logits.view(-1, output.logits.shape[-1])
            mean = torch.nn.functional.cross_entropy(logits, targets[number].view(-1))
            if self.model.training and (balance := output.get("aux_loss")) is not None:
                return mean + self.model.config.router_aux_loss_coef * balance
            return mean

        counts = torch.tensor([count_targets(part) for part in parts])
        with self._autocast():
            return gestalt.torch.run_pipeline(
                self.model,
                inputs,
                loss,
                schedule=self._layout.schedule,
                target_counts=counts if len(parts) > 1 else None,
                scaler=self.scaler,
            )

    def step(self, rows: Array, lr: float) -> tuple[Any, flow.Tensor]:
        """Gives the loss, and the gradients' norm before clipping. It waits for neither."""
        if not self.model.training:
            self.model.train()
        self.optimizer.param_groups[0]["lr"] = lr
        loss = self._run(rows)
        self.scaler.unscale_(self.optimizer)
        norm = flow.nn.utils.clip_grad_norm_(self.parameters.values(), self._flags.max_grad_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss, norm

    def validate(self, rows: Array) -> float:
        self.model.eval()
        batches = [
            rows[at : at + self._flags.batch] for at in range(0, len(rows), self._flags.batch)
        ]
        with torch.no_grad():
            total = sum(self._run(each).item() * count_targets(each) for each in batches)
        return float(total / count_targets(rows))
