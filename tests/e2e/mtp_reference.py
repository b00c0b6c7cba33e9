"""The MTP heads in plain PyTorch, since transformers has none.

Row i pairs the model's last hidden state at position i with token i + 1, and stands at position i.
"""

import torch
import transformers
from sparse_models import head_config
from torch.nn import functional

LAYER = "layers.0."


class Head:
    def __init__(self, model, weights):
        """`model` is transformers' own, whose embedding and output head this one shares."""
        self.model = model
        self.config = model.config
        self.weights = {
            name.removeprefix("mtp."): weight.to(model.dtype)
            for name, weight in weights.items()
            if name.startswith("mtp.")
        }

    @torch.no_grad()
    def guess(self, kept, tokens):
        """Logits for what follows each of `tokens`, which come after those that the model ran."""
        hidden = self.model.model(torch.tensor([kept]), use_cache=False).last_hidden_state[0]
        following = kept[1:]
        for token in tokens:
            following = [*following, token]
            embeddings = self.model.model.embed_tokens(torch.tensor(following))
            hidden = torch.cat([hidden, self.forward(embeddings, hidden)[-1:]])
        return self.model.lm_head(hidden[len(kept) :])

    def forward(self, embeddings, hidden):
        both = [
            self.norm("pre_fc_norm_embedding", embeddings),
            self.norm("pre_fc_norm_hidden", hidden),
        ]
        x = self.linear("fc", torch.cat(both, -1))
        x = x + self.attention(LAYER + "self_attn.", self.norm(LAYER + "input_layernorm", x))
        mlp = self.experts if LAYER + "mlp.gate.weight" in self.weights else self.mlp
        x = x + mlp(LAYER + "mlp.", self.norm(LAYER + "post_attention_layernorm", x))
        return self.norm("norm", x)

    def linear(self, name, x):
        return x @ self.weights[name + ".weight"].T

    def norm(self, name, x):
        gain = 1 + self.weights[name + ".weight"].float()
        return functional.rms_norm(x.float(), gain.shape, gain, self.config.rms_norm_eps).to(
            x.dtype
        )

    def rotate(self, heads):
        rope = self.config.rope_parameters
        pairs = int(heads.shape[-1] * rope["partial_rotary_factor"]) // 2
        frequencies = rope["rope_theta"] ** (-torch.arange(pairs) / pairs)
        angles = torch.outer(torch.arange(heads.shape[1]), frequencies)
        low, high, still = heads.float().tensor_split([pairs, 2 * pairs], -1)
        turned = torch.complex(low, high) * torch.exp(1j * angles)
        return torch.cat([turned.real, turned.imag, still], -1).to(heads.dtype)

    def attention(self, at, x):
        def heads(name, size=self.config.head_dim):
            return self.linear(at + name, x).unflatten(-1, (-1, size)).transpose(0, 1)

        queries, gates = heads("q_proj", 2 * self.config.head_dim).chunk(2, -1)
        queries = self.rotate(self.norm(at + "q_norm", queries))
        keys = self.rotate(self.norm(at + "k_norm", heads("k_proj")))
        attended = functional.scaled_dot_product_attention(
            queries, keys, heads("v_proj"), is_causal=True, enable_gqa=True
        )
        return self.linear(at + "o_proj", (attended * gates.sigmoid()).transpose(0, 1).flatten(1))

    def mlp(self, at, x):
        inner = functional.silu(self.linear(at + "gate_proj", x)) * self.linear(at + "up_proj", x)
        return self.linear(at + "down_proj", inner)

    def experts(self, at, x):
        shares = self.linear(at + "gate", x).float().softmax(-1)
        shares, chosen = shares.topk(self.config.num_experts_per_tok)
        shares = (shares / shares.sum(-1, keepdim=True)).to(x.dtype)
        total = self.linear(at + "shared_expert_gate", x).sigmoid() * self.mlp(
            at + "shared_expert.", x
        )
        for expert in range(self.config.num_experts):
            share = (shares * (chosen == expert)).sum(-1, keepdim=True)
            total += share * self.mlp(f"{at}experts.{expert}.", x)
        return total


class FlashNextHead(Head):
    """Its layer and its last mix are transformers' modules, in a model of one layer."""

    def __init__(self, model, weights, config):
        super().__init__(model, weights)
        settings = transformers.AutoConfig.for_model(**head_config(config))
        self.body = transformers.AutoModelForCausalLM.from_config(settings).model.eval()
        report = self.body.load_state_dict(self.weights, strict=False)
        assert report.missing_keys == ["embed_tokens.weight"]

    @staticmethod
    def last_streams(body, **inputs):
        seen = []
        with body.hyper_connection_mixer.register_forward_pre_hook(lambda _, x: seen.append(x[0])):
            body(use_cache=False, **inputs)
        return seen[0][0]

    @torch.no_grad()
    def guess(self, kept, tokens):
        streams = self.last_streams(self.model.model, input_ids=torch.tensor([kept]))
        for count in range(1, len(tokens) + 1):
            embeddings = self.model.model.embed_tokens(torch.tensor(kept[1:] + tokens[:count]))
            streams = torch.cat([streams, self.forward(embeddings, streams)[-1:]])
        return self.model.lm_head(self.body.hyper_connection_mixer(streams[len(kept) :]))

    def forward(self, embeddings, hidden):
        each = self.norm("pre_fc_norm_hidden", hidden).unflatten(-1, (self.config.hc_count, -1))
        shared = self.linear("fc_embedding", self.norm("pre_fc_norm_embedding", embeddings))
        streams = (self.linear("fc_hidden", each) + shared[:, None]).flatten(1)[None]
        with self.body.layers[0].register_forward_pre_hook(lambda *_: (streams,)):
            return self.last_streams(self.body, inputs_embeds=embeddings[None])
