"""Writes successive bf16 checkpoints of a real training run, as a trainer would send them.

    python train_steps.py DIR [--model NAME] [--lr 1e-6] [--steps 9]

AdamW updates f32 master weights on a policy-gradient loss with random advantages, over text from
Python's own documentation. Needs torch, transformers and safetensors; three minutes on one core.
"""

import argparse
import pydoc_data.topics
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

# Adam's first updates are several times larger than its later ones.
WARM_UP_STEPS = 16
BATCH = 4
LENGTH = 48


def dither(weights: torch.Tensor) -> None:
    """Spreads master weights within their bf16 value, as they are once a run is under way."""
    rounded = weights.bfloat16().float()
    spacing = torch.ldexp(torch.ones_like(rounded), torch.frexp(rounded).exponent - 8)
    weights.copy_(rounded + spacing * (torch.rand_like(rounded) - 0.5) * (rounded != 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--lr", type=float, default=1e-6)
    parser.add_argument("--steps", type=int, default=9)
    args = parser.parse_args()
    args.dir.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    text = " ".join(pydoc_data.topics.topics.values())
    tokens = torch.tensor(AutoTokenizer.from_pretrained(args.model)(text).input_ids)
    with torch.no_grad():
        for weights in model.parameters():
            dither(weights)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr, weight_decay=0.01, fused=True)

    for step in range(-WARM_UP_STEPS, args.steps):
        starts = torch.randint(len(tokens) - LENGTH, (BATCH, 1))
        batch = tokens[starts + torch.arange(LENGTH)]
        logits = model(batch[:, :-1]).logits.transpose(1, 2)
        losses = torch.nn.functional.cross_entropy(logits, batch[:, 1:], reduction="none").mean(1)
        advantages = torch.randn(BATCH)
        ((advantages - advantages.mean()) * losses).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if step >= 0:
            state = {
                name: weights.detach().bfloat16() for name, weights in model.named_parameters()
            }
            save_file(state, args.dir / f"step{step}.safetensors", {"format": "pt"})


if __name__ == "__main__":
    main()
