"""Swin-T, on small images, and a small diffusion UNet, written once for PyTorch and Gestalt.

Run as a program, with a device, it trains each on the job's ranks and prints the losses.
"""

import math
import sys

import numpy as np

SIDES = {"swin": 32, "unet": 16}


def swin(torch):
    nn, F = torch.nn, torch.nn.functional

    def partition(x, size):
        B, H, W, C = x.shape
        x = x.view(B, H // size, size, W // size, size, C)
        return x.permute(0, 1, 3, 2, 4, 5).reshape(-1, size * size, C)

    class Block(nn.Module):
        def __init__(self, width, heads, side, size, shift):
            super().__init__()
            self.heads, self.size, self.shift = heads, size, shift
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )
            self.table = nn.Parameter(torch.zeros((2 * size - 1) ** 2, heads))
            grid = torch.meshgrid(torch.arange(size), torch.arange(size), indexing="ij")
            coordinates = torch.flatten(torch.stack(grid), 1)
            apart = (
                (coordinates[:, :, None] - coordinates[:, None, :]).permute(1, 2, 0).contiguous()
            )
            apart[:, :, 0] += size - 1
            apart[:, :, 1] += size - 1
            apart[:, :, 0] *= 2 * size - 1
            self.register_buffer("places", apart.sum(-1))
            padded = -(-side // size) * size
            regions = torch.zeros(1, padded, padded, 1)
            cuts = slice(0, -size), slice(-size, -shift), slice(-shift, None)
            for number, (rows, columns) in enumerate((r, c) for r in cuts for c in cuts):
                regions[:, rows, columns, :] = number
            regions = partition(regions, size).squeeze(-1)
            mask = regions.unsqueeze(1) - regions.unsqueeze(2)
            self.register_buffer("mask", mask.masked_fill(mask != 0, -100.0))

        def attend(self, windows):
            count, tokens, C = windows.shape
            qkv = self.qkv(windows).reshape(count, tokens, 3, self.heads, C // self.heads)
            q, k, v = qkv.permute(2, 0, 3, 1, 4)
            scores = (q * q.shape[-1] ** -0.5) @ k.transpose(-2, -1)
            scores = scores + self.table[self.places].permute(2, 0, 1)
            if self.shift:
                scores = scores.unflatten(0, (-1, len(self.mask))) + self.mask[:, None]
                scores = scores.flatten(0, 1)
            return self.proj((scores.softmax(-1) @ v).transpose(1, 2).reshape(count, tokens, C))

        def forward(self, x):
            (B, H, W, C), size = x.shape, self.size
            y = F.pad(self.norm1(x), (0, 0, 0, -W % size, 0, -H % size))
            y = torch.roll(y, shifts=(-self.shift, -self.shift), dims=(1, 2))
            tiles = self.attend(partition(y, size))
            tiles = tiles.view(B, y.shape[1] // size, y.shape[2] // size, size, size, C)
            y = tiles.permute(0, 1, 3, 2, 4, 5).reshape_as(y)
            x = x + torch.roll(y, shifts=(self.shift, self.shift), dims=(1, 2))[:, :H, :W, :]
            return x + self.mlp(self.norm2(x))

    class Merge(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.norm, self.reduce = nn.LayerNorm(4 * width), nn.Linear(4 * width, 2 * width, False)

        def forward(self, x):
            corners = [x[..., i::2, j::2, :] for j in (0, 1) for i in (0, 1)]
            return self.reduce(self.norm(torch.cat(corners, -1)))

    class Swin(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, layers = nn.Conv2d(3, 96, 4, stride=4), [nn.LayerNorm(96)]
            for stage, depth in enumerate((2, 2, 6, 2)):
                width, side = 96 << stage, SIDES["swin"] // 4 >> stage
                layers += [Block(width, width // 32, side, 7, i % 2 * 3) for i in range(depth)]
                layers.append(Merge(width) if stage < 3 else nn.LayerNorm(width))
            self.stages = nn.Sequential(*layers)
            self.pool, self.head = nn.AdaptiveAvgPool1d(1), nn.Linear(768, 4)

        def forward(self, images, labels):
            tokens = self.stages(self.embed(images).permute(0, 2, 3, 1)).flatten(1, 2)
            logits = self.head(self.pool(tokens.mT).flatten(1))
            mixed = 0.75 * F.one_hot(labels, 4) + 0.25 * F.one_hot(labels.flip(0), 4)
            return F.cross_entropy(logits, mixed.to(logits.dtype), label_smoothing=0.1)

    return Swin()


def unet(torch):
    nn, F = torch.nn, torch.nn.functional

    class Residual(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.first = nn.Sequential(
                nn.GroupNorm(4, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding="same")
            )
            self.time, self.norm = nn.Linear(16, 2 * outputs), nn.GroupNorm(4, outputs)
            self.second = nn.Conv2d(outputs, outputs, 3, padding=1, padding_mode="reflect")
            self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

        def forward(self, x, time):
            scale, shift = self.time(F.silu(time))[..., None, None].chunk(2, dim=1)
            return self.skip(x) + self.second(
                F.silu(self.norm(self.first(x)) * (1 + scale) + shift)
            )

    class Attention(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.norm = nn.GroupNorm(4, width)
            self.qkv, self.proj = nn.Conv1d(width, 3 * width, 1), nn.Conv1d(width, width, 1)

        def forward(self, x):
            q, k, v = self.qkv(self.norm(x).flatten(2)).unflatten(1, (3, 2, -1)).mT.unbind(1)
            mixed = F.scaled_dot_product_attention(q, k, v).mT.flatten(1, 2)
            return x + self.proj(mixed).view_as(x)

    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rates", torch.exp(-math.log(100) * torch.arange(8) / 8))
            self.register_buffer("kept", 1 - (torch.arange(4) + 1) / 5)
            self.time = nn.Sequential(nn.Linear(16, 16), nn.SiLU(), nn.Linear(16, 16))
            self.classes = nn.Embedding(4, 16, padding_idx=0)
            self.enter = nn.Conv2d(3, 8, 3, padding=1)
            self.down = nn.ModuleList([Residual(8, 8), Residual(8, 16)])
            self.shrink = nn.ModuleList([nn.Conv2d(8, 8, 3, 2, 1), nn.AvgPool2d(2)])
            self.middle, self.attention = Residual(16, 16), Attention(16)
            self.grow = nn.ModuleList(
                [nn.Upsample(scale_factor=2), nn.ConvTranspose2d(8, 8, 4, 2, 1)]
            )
            self.up = nn.ModuleList([Residual(32, 8), Residual(16, 8)])
            self.leave = nn.Sequential(nn.GroupNorm(2, 8), nn.SiLU(), nn.Conv2d(8, 3, 3, padding=1))

        def forward(self, images, steps):
            noise, kept = images.roll(1, 0).flip(-1), self.kept[steps].view(-1, 1, 1, 1)
            angles = steps[:, None] * self.rates[None]
            time = self.time(torch.cat([angles.sin(), angles.cos()], -1)) + self.classes(steps)
            x, skips = self.enter(kept.sqrt() * images + (1 - kept).sqrt() * noise), []
            for block, shrink in zip(self.down, self.shrink, strict=True):
                skips.append(block(x, time))
                x = shrink(skips[-1])
            x = self.attention(self.middle(x, time))
            for block, grow in zip(self.up, self.grow, strict=True):
                x = block(torch.cat([grow(x), skips.pop()], 1), time)
            guess = self.leave(x)
            coarse = [F.interpolate(t, size=5, mode="bilinear") for t in (guess, noise)]
            return F.mse_loss(guess, noise) + F.smooth_l1_loss(*coarse)

    return UNet()


MODELS = {"swin": swin, "unet": unet}


def prepare(name, library):
    """The model in f64, with values that are the same in both libraries, and a batch as arrays."""
    rng, model = np.random.default_rng(0), MODELS[name](library).double()
    with library.no_grad():
        for tensor in model.buffers():
            if tensor.is_floating_point():  # buffers were worked out in f32, each in its own way
                tensor.copy_(library.tensor(np.round(tensor.numpy(), 3)))
        for _, parameter in sorted(model.named_parameters()):
            bound = min(0.5, math.prod(parameter.shape[1:]) ** -0.5)
            parameter.copy_(library.tensor(rng.uniform(-bound, bound, tuple(parameter.shape))))
    return model, (rng.normal(size=(4, 3, SIDES[name], SIDES[name])), rng.integers(4, size=4))


def main(device):
    import gestalt as flow

    everywhere = flow.placement.all(device)
    for name in MODELS:
        model, batch = prepare(name, flow)
        model.to_global(everywhere, flow.sbp.broadcast)
        batch = [flow.tensor(t, placement=everywhere, sbp=flow.sbp.split(0)) for t in batch]
        optimizer = flow.optim.SGD(model.parameters(), lr=0.002, momentum=0.5)
        for _ in range(3):
            loss = model(*batch)
            loss.backward()
            optimizer.step()
            value = loss.item()
            if flow.env.get_rank() == 0:
                print("step", name, value)


if __name__ == "__main__":
    main(sys.argv[1])
