"""Unmodified models of `transformers` and timm, in tiny sizes, each with a batch to train on."""

# ruff: noqa: C408
import copy

import timm
import torch
import transformers

BATCH, LENGTH, VOCABULARY = 4, 7, 31
SIZES = dict(
    vocab_size=VOCABULARY, hidden_size=24, intermediate_size=20, num_hidden_layers=1,
    num_attention_heads=6, pad_token_id=0, bos_token_id=1, eos_token_id=2, initializer_range=0.2,
)  # fmt: skip
GROUPED = SIZES | dict(num_key_value_heads=3, head_dim=4)
EXPERTS = GROUPED | dict(num_experts_per_tok=2, output_router_logits=True)
BOTH_SIDES = dict(
    vocab_size=VOCABULARY, d_model=24, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=20,
    decoder_ffn_dim=20, encoder_attention_heads=3, decoder_attention_heads=3, init_std=0.2,
    pad_token_id=0, bos_token_id=1, eos_token_id=2, decoder_start_token_id=1,
)  # fmt: skip
PATCHES = dict(
    hidden_size=24, intermediate_size=20, num_hidden_layers=1, num_attention_heads=3,
    image_size=16, patch_size=4, initializer_range=0.2,
)  # fmt: skip


def text(lengths=(7, 3, 5, 6), left=False):
    mask = (torch.arange(LENGTH) < torch.tensor(lengths)[:, None]).long()
    mask = mask.flip(1) if left else mask
    ids = torch.randint(3, VOCABULARY, (BATCH, LENGTH)) * mask
    labels = ids.masked_fill((mask == 0) | (mask.cumsum(1) == 1), -100)
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}


def padded_on_the_left():
    return text(left=True)


def translation():
    return text() | {"labels": text((4, 7, 2, 5))["labels"][:, 1:].contiguous()}


def images():
    return {"pixel_values": torch.randn(BATCH, 3, 16, 16), "labels": torch.randint(2, (BATCH,))}


def captions():
    batch = text()
    return {"input_ids": batch["input_ids"], "attention_mask": batch["attention_mask"]} | {
        "pixel_values": images()["pixel_values"],
        "return_loss": True,
    }


def text_with_images():
    batch = text()
    batch["input_ids"].clamp_(max=VOCABULARY - 2)[:, 1] = VOCABULARY - 1
    return batch | {"pixel_values": images()["pixel_values"]}


def spectra():
    return {"input_features": torch.randn(BATCH, 5, 12), "labels": translation()["labels"]}


def waves():
    mask = (torch.arange(80) < torch.tensor([80, 60, 70, 75])[:, None]).long()
    labels = torch.tensor([[3, 4, 5], [6, -100, -100], [7, 7, -100], [8, 9, 3]])
    return {"input_values": torch.randn(BATCH, 80), "attention_mask": mask, "labels": labels}


# The class, its configuration, and what makes a batch.
TRANSFORMERS = {
    "LlamaForCausalLM": (GROUPED, text),
    "Qwen2ForCausalLM": (GROUPED, padded_on_the_left),
    "Qwen3ForCausalLM": (GROUPED | dict(tie_word_embeddings=True), text),
    "MistralForCausalLM": (GROUPED | dict(sliding_window=3), text),
    "Gemma2ForCausalLM": (GROUPED | dict(sliding_window=3, attn_implementation="eager"), text),
    "Gemma3ForCausalLM": (
        GROUPED | dict(sliding_window=3, num_hidden_layers=2, sliding_window_pattern=2),
        padded_on_the_left,
    ),
    "Phi3ForCausalLM": (SIZES, text),
    "GPT2LMHeadModel": (SIZES, text),
    "GPTNeoXForCausalLM": (SIZES | dict(num_attention_heads=3), text),
    "OPTForCausalLM": (SIZES | dict(ffn_dim=20, word_embed_proj_dim=12), padded_on_the_left),
    "BloomForCausalLM": (SIZES, text),
    "FalconForCausalLM": (SIZES, text),
    "MixtralForCausalLM": (EXPERTS | dict(num_local_experts=4), text),
    "Qwen3MoeForCausalLM": (
        EXPERTS | dict(num_experts=4, moe_intermediate_size=8, experts_implementation="eager"),
        text,
    ),
    "GptOssForCausalLM": (EXPERTS | dict(num_local_experts=4, sliding_window=3), text),
    "BertForMaskedLM": (SIZES, text),
    "RobertaForMaskedLM": (SIZES, text),
    "ModernBertForMaskedLM": (SIZES | dict(num_hidden_layers=2, local_attention=4), text),
    "DebertaV2ForMaskedLM": (SIZES | dict(relative_attention=True, pos_att_type="c2p|p2c"), text),
    "T5ForConditionalGeneration": (
        dict(vocab_size=VOCABULARY, d_model=24, d_kv=4, d_ff=20, num_layers=1, num_heads=3)
        | dict(decoder_start_token_id=0),
        translation,
    ),
    "BartForConditionalGeneration": (BOTH_SIDES, translation),
    "ViTForImageClassification": (PATCHES, images),
    "SwinForImageClassification": (
        dict(image_size=16, patch_size=2, embed_dim=6, depths=[2, 1], num_heads=[2, 3])
        | dict(window_size=4),
        images,
    ),
    "ConvNextForImageClassification": (
        dict(num_stages=2, hidden_sizes=[6, 9], depths=[1, 1], layer_scale_init_value=0.5),
        images,
    ),
    "ResNetForImageClassification": (
        dict(embedding_size=6, hidden_sizes=[8, 12], depths=[1, 1], layer_type="basic"),
        images,
    ),
    "SiglipModel": (dict(text_config=SIZES, vision_config=PATCHES), captions),
    "CLIPModel": (dict(text_config=SIZES, vision_config=PATCHES, projection_dim=8), captions),
    "LlavaForConditionalGeneration": (
        dict(text_config=GROUPED | dict(model_type="llama"), image_token_index=VOCABULARY - 1)
        | dict(vision_config=PATCHES | dict(patch_size=16), vision_feature_layer=-1),
        text_with_images,
    ),
    "WhisperForConditionalGeneration": (
        BOTH_SIDES | dict(num_mel_bins=5, max_source_positions=6),
        spectra,
    ),
    "Wav2Vec2ForCTC": (
        SIZES
        | dict(conv_dim=[6, 6], conv_stride=[3, 2], conv_kernel=[5, 3], mask_time_prob=0)
        | dict(num_conv_pos_embeddings=4, num_conv_pos_embedding_groups=2),
        waves,
    ),
}
TIMM = {
    "vit_tiny_patch16_224": dict(img_size=16, patch_size=4, embed_dim=12, depth=1),
    "resnet10t": dict(channels=(4, 6, 8, 10), stem_width=4),
    "test_efficientnet": dict(channel_multiplier=0.25),
}


class Classifier(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.net = timm.create_model(name, num_classes=2, **TIMM[name])

    def forward(self, pixel_values, labels):
        return {"loss": torch.nn.functional.cross_entropy(self.net(pixel_values), labels)}


def larger_images():
    return images() | {"pixel_values": torch.randn(BATCH, 3, 48, 48)}


def build(name):
    """A model in training mode with no dropout, and a batch. Each call gives the same."""
    torch.manual_seed(0)
    if name in TIMM:
        return Classifier(name), (images if "img_size" in TIMM[name] else larger_images)()
    kind, (settings, batch) = getattr(transformers, name), TRANSFORMERS[name]
    config = kind.config_class(**copy.deepcopy(settings))
    for key, value in config.to_dict().items():
        if "drop" in key and isinstance(value, float):
            setattr(config, key, 0.0)
    return kind(config).train(), batch()
