"""Audio seconds per second in fine-tuning the CTC model on a CPU: speechconf, and transformers with PEFT.

python tools/benchmark_finetuning.py CORPUS     (needs `pip install peft`)

Both sides get the same batches, rank-16 adapters on the same layers, and no dropout, and take each step in turn. Ours
also augments, and uses Muon and a running average, as `finetune` does; the peer has the fused AdamW.
The peer is timed with bfloat16 weights, with adapters in float32 (PEFT's default) and
in bfloat16, and without the layer drop that its config would apply.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import torch
import transformers
from peft import LoraConfig, get_peft_model
from transformers import AutoProcessor, ParakeetForCTC

from speechconf.audio import SAMPLE_RATE
from speechconf.store import open_model
from speechconf.training.group import Group
from speechconf.training.run import create_trainer, set_up_process
from speechconf.training.settings_file import read_settings

MODEL = "nvidia/parakeet-ctc-0.6b"
LAYERS = r".*layers\.\d+\.(feed_forward\d\.linear\d|self_attn\.[qkvo]_proj|conv\.pointwise_conv\d)"
WARM_STEPS = 3


def peer(float32_adapters):
    folder = open_model(MODEL).folder
    extractor = AutoProcessor.from_pretrained(MODEL).feature_extractor
    model = ParakeetForCTC.from_pretrained(folder, dtype=torch.bfloat16)
    adapters = LoraConfig(r=16, lora_alpha=16, target_modules=LAYERS)
    model = get_peft_model(model, adapters, autocast_adapter_dtype=float32_adapters).eval()
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-4, fused=True)

    def step(batch, _):
        clips = [row[:length].numpy() for row, length in zip(*batch.on(torch.device("cpu")), strict=True)]
        inputs = extractor(clips, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(torch.bfloat16)
        real = torch.arange(batch.targets.ids.shape[1]) < batch.targets.lengths[:, None]
        model(**inputs, labels=batch.targets.ids.where(real, model.config.pad_token_id)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--batch-seconds", type=float, default=24)
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as output:
        changes = [f"data.{name}={args.corpus}" for name in ("train", "valid")]
        changes += ["model=", f"model.base={MODEL}", "model.encoder.dropout=0", "device=cpu", f"output={output}"]
        changes += ["optimizer={kind: muon, weight_decay: 0}", "model.adapter_strength=0.8"]
        settings = read_settings("conformer-s", [*changes, f"data.batch_seconds={args.batch_seconds}"])
        set_up_process(settings)
        trainer = create_trainer(settings, Group(torch.device("cpu")))
    sides = {
        "speechconf": lambda batch, step: trainer.learner.step([batch], int(batch.targets.lengths.sum()), step, 1e-4),
        "PEFT, float32 adapters": peer(True),
        "PEFT, bfloat16 adapters": peer(False),
    }
    seconds, audio_seconds = dict.fromkeys(sides, 0.0), 0.0
    for step in range(WARM_STEPS + args.steps):
        (batch,) = trainer.load(trainer.sampler.batch(step))[1]
        audio_seconds += (step >= WARM_STEPS) * int(batch.lengths.sum()) / SAMPLE_RATE
        for name, side in sides.items():
            started = time.perf_counter()
            side(batch, step)
            seconds[name] += (step >= WARM_STEPS) * (time.perf_counter() - started)
    rates = {name: round(audio_seconds / total, 1) for name, total in seconds.items()}
    ours, *peers = seconds.values()
    print(json.dumps(rates | {"ratio to the faster": round(min(peers) / ours, 2), "threads": torch.get_num_threads()}))


if __name__ == "__main__":
    main()
