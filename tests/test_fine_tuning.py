"""transformers' Trainer, peft, and frozen embeddings in front of reentrant checkpoints."""

import pytest

from tests import programs
from tests.programs.markers import marked, reported

HEAD = """import torch
from peft import LoraConfig, PromptTuningConfig, get_peft_model, prepare_model_for_kbit_training
from transformers import AutoModel, Trainer, TrainingArguments, ViTModel
from trl import SFTTrainer

model = AutoModel.from_pretrained("name")
"""
LORA = "model = get_peft_model(model, LoraConfig({}))\n"
ADAPT = LORA.format('target_modules=["q_proj"]')
FREEZE = "model.requires_grad_(False)\n"
THAW = "for name, weight in model.named_parameters():\n    weight.requires_grad = {}\n"
ON = "model.gradient_checkpointing_enable()\n"
REPORTED = "model.gradient_checkpointing_enable()  # TL207\n"
REENTRANT = 'model.gradient_checkpointing_enable({"use_reentrant": True})'
TRAIN = "model(torch.ones(1, 4).long()).loss.backward()\n"
TRAINER = "Trainer(model, TrainingArguments({})).train()"
INJECT = """
def inject(root):
    for part in root.modules():
        part.extra = torch.nn.{}(4, 4)
inject(model)
"""
WRITE = """model.enable_input_require_grads()
vectors = model.get_input_embeddings()(torch.ones(4).long())
vectors[0] = 0"""
SUBCLASS = """
class Tuner({}):
    def compute_loss(self, model, inputs, return_outputs=False):
        ratio = torch.exp(model(inputs["x"]).log_softmax(-1))
        ratio.clamp_(max=2.0){}
        return ratio.sum(-1)
"""
SOURCES = {
    "adapters": ADAPT + REPORTED + TRAIN,
    "adapters-last": ON + ADAPT + TRAIN,
    "adapters-and-hook": ADAPT + ON + "model.enable_input_require_grads()\n" + TRAIN,
    "adapters-not-trained-here": ADAPT + ON,
    "adapters-and-embeddings": LORA.format('modules_to_save=["embed_tokens"]') + ON + TRAIN,
    "adapters-then-thawed": ADAPT + THAW.format('"embed" in name or "lora" in name') + ON + TRAIN,
    "adapters-prepared": "model = prepare_model_for_kbit_training(model)\n" + ADAPT + ON + TRAIN,
    "adapters-handed-on": ADAPT + "import tools\ntools.prepare(model)\n" + ON + TRAIN,
    "handed-on-afterwards": ADAPT + REPORTED + TRAIN + "import tools\ntools.save(model)\n",
    "prompts": "model = get_peft_model(model, PromptTuningConfig())\n" + ON + TRAIN,
    "not-reentrant": ADAPT + REENTRANT.replace("True", "False") + "\n" + TRAIN,
    "own-embeddings": ADAPT + ON + "model(inputs_embeds=vectors).loss.backward()\n",
    "own-adapters": FREEZE + INJECT.format("Linear") + REPORTED + TRAIN,
    "own-embedding-adapters": FREEZE + INJECT.format("Embedding") + ON + TRAIN,
    "own-head": FREEZE
    + "def add_head(root):\n    root.head = torch.nn.Linear(4, 2)\nadd_head(model)\n"
    + ON
    + TRAIN,
    "all-trains": ON + TRAIN,
    "all-frozen": FREEZE + ON + TRAIN,
    "all-frozen-or-none": "import sys\nif sys.argv[1]:\n    " + FREEZE + ON + TRAIN,
    "embeddings-frozen": "model.embeddings.requires_grad_(False)\n" + REPORTED + TRAIN,
    "one-table-frozen": "model.embeddings.word_embeddings.requires_grad_(False)\n" + ON + TRAIN,
    "only-the-head-trains": "model.embeddings.requires_grad_(False)\n"
    + "model.encoder.requires_grad_(False)\n"
    + ON
    + TRAIN,
    "last-block-thawed": FREEZE + "model.encoder.layer[-1].requires_grad_()\n" + REPORTED + TRAIN,
    "attention-by-name": THAW.format('"attn" in name') + REPORTED + TRAIN,
    "head-by-name": THAW.format('"classifier" in name') + ON + TRAIN,
    "biases-by-name": THAW.format('"bias" in name or "attn" in name') + ON + TRAIN,
    "trainer": ADAPT + TRAINER.format("gradient_checkpointing=True") + "  # TL207",
    "trainer-off": ADAPT + TRAINER.format("gradient_checkpointing=False"),
    "trainer-unset": ADAPT + TRAINER.format(""),
    "trainer-of-trl": ADAPT + "SFT" + TRAINER.format("gradient_checkpointing=True"),
    "new-default": ADAPT + ON + TRAIN,
    "new-text": ADAPT + REENTRANT + "\n" + TRAIN,
    "new-images": "model = ViTModel(config)\n" + ADAPT + REENTRANT + "  # TL207\n" + TRAIN,
    "leaf": ADAPT + WRITE + "  # TL105",
    "no-leaf": WRITE,
    "embeddings-called-by-hand": "vectors = model.get_input_embeddings()(torch.ones(1, 4).long())\n"
    + "(model(inputs_embeds=vectors * 2).logits + model.scale).sum().backward()\n",
    "compute-loss": SUBCLASS.format("Trainer", "  # TL101"),
    "compute-loss-of-no-trainer": SUBCLASS.format("object", ""),
    "detached-between-steps": """
class Tuner(Trainer):
    anchor = None

    def compute_loss(self, model, inputs):
        features = model(inputs["x"]).tanh()
        if self.anchor is None:
            self.anchor = features.detach()
        return (features - self.anchor).square().mean()
""",
}


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    sources = {name: HEAD + source for name, source in SOURCES.items()}
    folder = programs.write(tmp_path_factory.mktemp("fine-tuning"), sources)
    for project in folder.glob("new-*"):
        (project / "requirements.txt").write_text("transformers>=5.0\n")
    return programs.lint(folder, "--select", "TL1,TL2")


@pytest.mark.parametrize("name", SOURCES)
def test_the_marked_lines_are_reported(name, findings):
    assert reported(findings[name]) == marked(HEAD + SOURCES[name])
