"""A real model from the hub is saved, loaded in place, patched and resharded."""

import pytest
import torch
import transformers

import varwire
from test_distributed import run_four_ranks

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def copy_of(model):
    return {
        name: tensor.to(torch.bfloat16, copy=True) for name, tensor in model.state_dict().items()
    }


def logits_of(model, tokens):
    with torch.no_grad():
        return model.eval()(tokens).logits


def test_a_served_model_follows_its_trainer():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer("Tensors cross the wire.", return_tensors="pt").input_ids
    trainer = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    optimizer = torch.optim.AdamW(trainer.parameters(), lr=1e-6)
    expected = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    served = transformers.AutoModelForCausalLM.from_config(expected.config, dtype=torch.bfloat16)

    varwire.save_file(expected.state_dict(), "0.vwf")
    varwire.load_into(served.state_dict(), "0.vwf")
    first_logits = logits_of(served, tokens)
    assert torch.equal(first_logits, logits_of(expected, tokens))

    base = copy_of(trainer)
    for _step in range(3):
        optimizer.zero_grad()
        trainer(tokens, labels=tokens).loss.backward()
        optimizer.step()
        new = copy_of(trainer)
        patch = varwire.delta(base, new)
        base = new

        varwire.apply(served.state_dict(), patch)
        expected.load_state_dict(new)
        assert len(patch) < 20 << 20
        assert torch.equal(logits_of(served, tokens), logits_of(expected, tokens))
    assert not torch.equal(logits_of(served, tokens), first_logits)
    assert served.lm_head.weight is served.model.embed_tokens.weight

    varwire.save_file(served.state_dict(), "3.vwf")
    del trainer, optimizer, expected, served, base, new
    run_four_ranks("0.vwf", "3.vwf")
