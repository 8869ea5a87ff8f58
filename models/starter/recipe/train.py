"""Train a starter, and write its four files into a folder."""

import argparse
import itertools
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import save_file

from . import confidence, mixture, public
from .adapter import merged, new_adapter, read_encoder
from .network import Batch, Weights, collate, decide, losses
from .phrases import Phrases
from .rows import RowMaker, batches
from .tasks import Json

ENCODER = ("ibm-granite/granite-embedding-small-english-r2", "2ab6fa8ea2d674564defd37171ae19079b864b33")
FIRST_STARTER = Path(__file__).resolve().parent.parent / "v1"
CHUNK_CASES, WARM_UP_STEPS = 4096, 300
# Guessing gives about 1.25. A run that is still near that after 1,000 steps stays there.
STUCK_LOSS = 1.15


def stream(draw: mixture.Maker, maker: RowMaker, args: argparse.Namespace) -> Iterator[Batch]:
    """Endless batches. Each chunk of cases has its own seed, so the number of workers changes nothing."""

    def chunk(index: int) -> list[Batch]:
        r = Random(f"{args.seed} {index}")
        groups = list(batches(maker.rows([draw(r) for _ in range(CHUNK_CASES)]), args.tokens))
        return [collate(group) for group in r.sample(groups, len(groups))]

    context = "fork" if args.workers else None  # The makers are closures, which cannot be pickled.
    chunks = torch.utils.data.DataLoader(
        range(args.steps), None, num_workers=args.workers, collate_fn=chunk, multiprocessing_context=context
    )
    return itertools.chain.from_iterable(chunks)


def optimize(
    encoder: Weights, adapter: Weights, config: Json, data: Iterator[Batch], args: argparse.Namespace
) -> None:
    device = encoder["encoder.final_norm.weight"].device
    on_gpu = device.type == "cuda"
    optimizer = torch.optim.AdamW(adapter.values(), betas=(0.9, 0.98), weight_decay=0.01, fused=on_gpu)
    recent = []
    for step, batch in enumerate(itertools.islice(data, args.steps), 1):
        optimizer.param_groups[0]["lr"] = args.rate * min(step / WARM_UP_STEPS, 1 - (step - 1) / args.steps)
        batch, weights = batch.to(device), merged(encoder, adapter)
        with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
            logits, _ = decide(weights, config, batch)
        loss = losses(logits, batch.targets).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapter.values(), 1.0)
        optimizer.step()
        recent.append(loss.detach())
        if step % 500 == 0:
            mean = torch.stack(recent).mean().item()
            print(f"step {step}: loss {mean:.3f}", flush=True)
            if step > 500 and not mean < STUCK_LOSS:
                sys.exit(
                    "The model is not learning to read the options. Try another --seed, or a lower --rate."
                )
            recent.clear()


def save(folder: Path, adapter: Weights, settings: Json) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: x.detach().half().cpu() for name, x in adapter.items()}, folder / "adapter.safetensors")
    for name in ("encoder_config.json", "tokenizer_config.json"):
        shutil.copyfile(FIRST_STARTER / name, folder / name)
    agent = json.loads((FIRST_STARTER / "rl_agent_config.json").read_text()) | settings
    (folder / "rl_agent_config.json").write_text(json.dumps(agent, indent=2) + "\n")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("data", type=Path, help="where the public data is, or will be downloaded")
    parser.add_argument("out", type=Path, help="the folder, whose name is the version")
    parser.add_argument(
        "--encoder", type=Path, help="a folder to read the encoder from, instead of downloading"
    )
    parser.add_argument("--steps", type=int, default=3000, help="of the optimizer")
    parser.add_argument("--tokens", type=int, default=16384, help="in a step")
    parser.add_argument("--rate", type=float, default=1.5e-3, help="the highest learning rate")
    parser.add_argument("--rank", type=int, default=44, help="of the encoder's updates")
    parser.add_argument("--workers", type=int, default=4, help="processes that draw cases")
    parser.add_argument("--seed", type=int, default=0, help="of the cases and the first weights")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    public.download(args.data)
    wanted = ["model.safetensors", "tokenizer.json"]
    folder = args.encoder or Path(snapshot_download(ENCODER[0], revision=ENCODER[1], allow_patterns=wanted))
    torch.manual_seed(args.seed)
    # cuDNN's attention plans anew for each shape, which takes longer than ten steps.
    torch.backends.cuda.enable_cudnn_sdp(False)
    encoder = read_encoder(folder, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    config = json.loads((FIRST_STARTER / "encoder_config.json").read_text())
    maker, sources = RowMaker(folder / "tokenizer.json"), mixture.training_tasks(args.data)
    phrases = Phrases(encoder, config, maker, sources)

    adapter = new_adapter(encoder, args.rank)
    optimize(encoder, adapter, config, stream(mixture.mixture(sources, phrases.draw), maker, args), args)

    rows = maker.rows(confidence.calibration_cases(args.data, 16000))
    outcomes = confidence.outcomes_of(merged(encoder, adapter), config, rows)
    temperatures = confidence.fit_temperatures(outcomes)
    print(
        f"On the calibration tasks: {outcomes.right().float().mean():.3f} right, temperatures {temperatures}"
    )
    settings = {"model_name": f"starter-{args.out.name}", "head_layers": 0, "temperature": temperatures}
    save(args.out, adapter | confidence.fit_action_head(outcomes), settings)


if __name__ == "__main__":
    main()
