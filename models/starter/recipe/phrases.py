"""Cases that the untouched encoder labels: which of some phrases is closest in meaning to a text?

The labelled data has a few thousand option names. These cases add a hundred thousand, so the model keeps the
encoder's sense of what words mean instead of learning those names by heart.
"""

import math
from collections import Counter
from random import Random

import torch
import torch.nn.functional as F

from .mixture import all_texts
from .network import PADDING, Weights, encode, padded
from .questions import spelled
from .rows import RowMaker
from .states import state_of
from .tasks import ABOUT, Case, Json, Task, content_words, noul, words

# For each text, a pool gives its nearest phrases, some less near, and some drawn from all.
NEAREST, NEAR, ANY = 4, 60, 32
# Of the softmax that turns cosines into a target. This encoder's cosines lie between about 0.6 and 1.
TEMPERATURE = 0.01
COMMON_WORDS = 4000


def phrase_of(r: Random, text: str) -> str:
    found, count = content_words(text), r.choice([1, 2, 2, 3, 3, 4])
    start = r.randint(0, max(0, len(found) - count))
    return " ".join(found[start : start + count])


def embed(encoder: Weights, config: Json, maker: RowMaker, texts: list[str]) -> torch.Tensor:
    device = encoder["encoder.final_norm.weight"].device
    vectors = []
    for start in range(0, len(texts), 4096):
        encodings = maker.tokenizer.encode_batch_fast(texts[start : start + 4096], add_special_tokens=False)
        ids = padded([[maker.cls, *each.ids[:64], maker.sep] for each in encodings], PADDING).to(device)
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            vectors.append(encode(encoder, config, ids)[:, 0].clone())
    return F.normalize(torch.cat(vectors).float())


class Pool:
    """Phrases, and for each text some of them with their closeness. `stride` thins out the near ones."""

    def __init__(self, phrases: list[str], vectors: torch.Tensor, queries: torch.Tensor, stride: int) -> None:
        typical = vectors @ queries.mean(0)  # A vague phrase is close to every text.
        picks, closeness = [], []
        for block in queries.split(2048):
            scores = block @ vectors.T - 0.7 * typical
            near = scores.topk(stride * (NEAREST + NEAR)).indices[:, ::stride]
            picks.append(torch.cat([near, torch.randint_like(near[:, :ANY], len(phrases))], 1))
            closeness.append(scores.gather(1, picks[-1]))
        self.phrases = phrases
        self.picks, self.closeness = torch.cat(picks).cpu().numpy(), torch.cat(closeness).cpu().numpy()


class Phrases:
    """Three pools: pieces of texts, which mostly share a word with those near them, names, and words."""

    def __init__(
        self, encoder: Weights, config: Json, maker: RowMaker, sources: dict[str, list[Task]]
    ) -> None:
        texts = all_texts(sources)
        choices = [task for tasks in sources.values() for task in tasks if task.type == "choice"]
        labels = (x for task in choices for label in task.texts for x in (label, *task.names.get(label, ())))
        names = sorted(set(map(words, labels)))
        r = Random(0)
        counts = Counter(word for text in texts for word in content_words(text) if word.isalpha())
        common = [word for word, _ in counts.most_common(COMMON_WORDS)]
        pieces = sorted({phrase_of(r, text) for text in texts for _ in range(2)} - {""})
        queries = embed(encoder, config, maker, texts)
        self.texts = texts
        # With one wording, the model would learn to be unsure of just that one.
        self.asks = [ask for task in choices for ask in task.asks]
        self.pools = [
            Pool(phrases, embed(encoder, config, maker, phrases), queries, stride)
            for phrases, stride in ((pieces, 12), (names, 1), (common, 3))
        ]

    def draw(self, r: Random) -> Case:
        pool, index = r.choice(self.pools), r.randrange(len(self.texts))
        phrases, closeness = [pool.phrases[i] for i in pool.picks[index]], pool.closeness[index]
        state, others = state_of(r, self.texts[index]), range(NEAREST + NEAR, NEAREST + NEAR + ANY)
        if r.random() < 0.2:
            holds = r.random() < 0.5
            slot = r.randrange(2) if holds else min(r.sample(others, 2), key=closeness.__getitem__)
            return noul(r, state, r.choice(ABOUT) % phrases[slot], holds)
        count, style = r.randint(2, 10), r.randrange(7)
        slots = [r.randrange(NEAREST), *r.sample(range(NEAREST + NEAR), r.randrange(count))]
        slots += r.sample(others, count - len(slots))
        r.shuffle(slots)
        odds = {spelled(phrases[slot], style): math.exp(closeness[slot] / TEMPERATURE) for slot in slots}
        question = {"type": "choice", "instructions": r.choice(self.asks), "criteria": list(odds)}
        return Case(state, question, [x / sum(odds.values()) for x in odds.values()])
