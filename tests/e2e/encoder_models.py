"""Small random encoders, and the files that sentence-transformers keeps beside one."""

import json

import safetensors.torch
import tokenizers
import torch
import transformers
from tiny_models import random_vector

VOCABULARY = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *(f"w{index}" for index in range(4, 300))]
SHAPE = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 322,
    "pad_token_id": 1,
    "num_labels": 1,
}


def words(count, seed=0):
    ids = torch.randint(4, len(VOCABULARY), [count], generator=torch.Generator().manual_seed(seed))
    return " ".join(VOCABULARY[index] for index in ids)


def make_tokenizer(second_type):
    vocabulary = {word: index for index, word in enumerate(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(VOCABULARY[:4])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair=f"[CLS] $A [SEP] $B:{second_type} [SEP]:{second_type}",
        special_tokens=[("[CLS]", 0), ("[SEP]", 2)],
    )
    return tokenizer


class TinyEncoder:
    """A checkpoint in `folder`, with transformers' model of it. bfloat16 holds its weights."""

    def __init__(self, folder, architecture, rename=lambda name: name, **changes):
        self.folder = folder
        kind = getattr(transformers, architecture)
        types = 2 if architecture.startswith("Bert") else 1
        config = kind.config_class(**SHAPE | {"type_vocab_size": types} | changes)
        config.architectures = [architecture]
        self.model = kind(config).eval()
        generator = torch.Generator().manual_seed(0)
        for name, parameter in self.model.named_parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            value = random_vector(name, noise, "bert") if noise.ndim == 1 else noise
            parameter.data = (value / noise[0].numel() ** 0.5).bfloat16().float()
        # A pretraining head's decoder is tied to other weights, and is not saved.
        state = self.model.state_dict().items()
        weights = {rename(name): value for name, value in state if ".decoder." not in name}
        safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
        config.save_pretrained(folder)
        self.tokenizer = make_tokenizer(types - 1)
        self.tokenizer.save(str(folder / "tokenizer.json"))
        self.write("tokenizer_config.json", tokenizer_class="TokenizersBackend", pad_token="[PAD]")

    def write(self, name, content=None, **fields):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(json.dumps(content or fields))

    def write_modules(self, *later, **pooling):
        modules = [
            {
                "name": str(index),
                "path": f"{index}_{kind}" if index else "",
                "type": f"sentence_transformers.models.{kind}",
            }
            for index, kind in enumerate(["Transformer", "Pooling", *later])
        ]
        self.write("modules.json", modules)
        self.write("1_Pooling/config.json", word_embedding_dimension=128, **pooling)

    @torch.no_grad()
    def run(self, *texts, dtype=torch.float32):
        """The normalized first state of one text, or the logit of a pair."""
        encoding = self.tokenizer.encode(*texts)
        ids, types = torch.tensor([[encoding.ids], [encoding.type_ids]])
        model = self.model.to(dtype)
        if len(texts) == 2:
            return model(input_ids=ids, token_type_ids=types).logits.item()
        state = model.base_model(input_ids=ids, token_type_ids=types).last_hidden_state[0, 0]
        return torch.nn.functional.normalize(state.float(), dim=0).numpy()
