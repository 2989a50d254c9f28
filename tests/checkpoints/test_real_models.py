"""Models from the hub go through every command, and come back bit for bit."""

import json

import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers

from tool import run

MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "model.embed_tokens.weight",
    "distilbert/distilgpt2": "transformer.wte.weight",
    "sentence-transformers/all-MiniLM-L6-v2": "embeddings.word_embeddings.weight",
}


def tensors_in(folder):
    """The tensors of a folder, as the safetensors package reads them."""
    tensors = {}
    for path in folder.glob("model*.safetensors"):
        tensors.update(safetensors.torch.load_file(path))
    return tensors


def assert_same_bits(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(
            found[name].flatten().view(torch.uint8), tensor.flatten().view(torch.uint8)
        ), name


def output_of(folder):
    """What the model in `folder` makes of a sentence, with the tokenizer that is there."""
    tokens = transformers.AutoTokenizer.from_pretrained(folder)("A tensor", return_tensors="pt")
    with torch.no_grad():
        return transformers.AutoModel.from_pretrained(folder)(**tokens).last_hidden_state


@pytest.mark.parametrize("model", MODELS)
def test_a_model_survives_every_command(model, tmp_path):
    wanted = ["model.safetensors", "*config.json", "tokenizer.json", "vocab.*", "merges.txt"]
    # This is the hub's cache itself, whose files are links.
    (tmp_path / "hub").symlink_to(huggingface_hub.snapshot_download(model, allow_patterns=wanted))
    original = tensors_in(tmp_path / "hub")
    table = MODELS[model]
    rule = f"{table}=blocks:0:128,shard:1"

    listing = json.loads(run(tmp_path, "ls hub --json").stdout)
    assert listing["total"]["elements"] == sum(tensor.numel() for tensor in original.values())
    for line in [
        "verify hub",
        "inspect hub --roundtrip",
        "convert hub frames/ --compress auto --max-file-size 40MB",
        "verify frames",
        f"shard frames four --mesh 2,2 --rule {rule} --place shard:1,replicate",
        "reshard four three --mesh 3 --place shard:0 --compress lz4",
        "assemble back/ three --max-file-size 60MB",
        "diff hub back",
        f"convert frames part.safetensors --only {table} --slice {table}=100:104,8:40",
    ]:
        run(tmp_path, line)

    assert (tmp_path / "back/model.safetensors.index.json").exists()
    assert_same_bits(tensors_in(tmp_path / "back"), original)
    part = safetensors.torch.load_file(tmp_path / "part.safetensors")
    assert_same_bits(part, {table: original[table][100:104, 8:40].contiguous()})
    assert torch.equal(output_of(tmp_path / "back"), output_of(tmp_path / "hub"))


def test_a_folder_that_transformers_has_split_opens(tmp_path):
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    model.save_pretrained(tmp_path / "split", max_shard_size="20MB")
    assert len(list((tmp_path / "split").glob("*.safetensors"))) > 1

    run(tmp_path, "convert split whole/")

    assert_same_bits(tensors_in(tmp_path / "whole"), tensors_in(tmp_path / "split"))


def test_the_small_floats_of_pytorch_have_the_same_values(tmp_path):
    patterns = torch.arange(1, 127, dtype=torch.uint8)
    dtypes = [torch.float8_e8m0fnu, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
    tensors = {str(dtype): patterns.clone().view(dtype) for dtype in dtypes}
    safetensors.torch.save_file(tensors, tmp_path / "small.safetensors")

    for name, tensor in tensors.items():
        report = run(tmp_path, f"inspect small.safetensors --json --only {name} --values {name}")
        assert (
            json.loads(report.stdout)["messages"][0]["variables"][0]["values"]
            == tensor.float().tolist()
        )
