"""Text that is hard on a tokenizer: many scripts, emoji, code, odd spaces and line ends."""

import random
from collections.abc import Callable

PROSE = (
    "the of and to in that it was for with as his they be at one have this from by hot word but "
    "what some we can out other were all there when your how said which their time compiler "
    "gradient Tokenizer UNBELIEVABLE don't I'll we've she'd HE'S they'Re it\u2019s o'clock "
    "café naïve Ångström über señor São Łódź Việt İstanbul straße cafe\u0301 a\u0323\u0307 "
    "\ufb01ne \u212b \uff21\uff22 привет Ελλάδα مرحبا שלום नमस्ते สวัสดี 한국어 "
    "\u1112\u1161\u11ab 今天天气很好 日本語のテキスト "
    "🙂 👩\u200d👩\u200d👧 🇩🇪 👍🏽 ❤\ufe0f ½ ² Ⅷ ٣٤ €5 3.14159 1,000,000"
)
CODE = [
    "for (int i = 0; i < n; ++i) {\n\tsum += x[i] * 0x1F;\n}\n",
    "def f(x):\r\n    return {'a': x ** 2, \"b\": None}  # ok\r\n",
    '<a href="/a/b?c=1&d=%20">link</a>',
    "$ ls -la ~/.cache | grep '^d' >> /dev/null 2>&1\n",
]
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im", "<|endoftext|", "<mask>"]
GAPS = [" "] * 24 + ["", "", ", ", ". ", ".\n", "!?", "\n", "\r\n", "\r\n\r\n", "\r", "\t", "  "]
GAPS += [" \n ", "\n\n\n", "     ", "\xa0", "\u3000", "\u2028", "\x85", "\u180e", "\u200b", "。"]
# Latin to Cyrillic with the controls, punctuation and symbols, kana, CJK, Hangul and emoji.
BLOCKS = [(0, 0x500), (0x2000, 0x20C0), (0x3040, 0x3100), (0x4E00, 0x9FA6), (0xAC00, 0xD7A4)]
BLOCKS += [(0x1F300, 0x1F650)]


def mixed_text(size: int, seed: int = 0) -> str:
    """At least `size` bytes of UTF-8."""
    rng = random.Random(seed)
    words = PROSE.split(" ")

    def from_block() -> str:
        block = rng.choice(BLOCKS)
        return "".join(chr(rng.randrange(*block)) for _ in range(rng.randint(1, 8)))

    kinds: dict[Callable[[], str], int] = {
        lambda: rng.choice(words): 80,
        from_block: 8,
        lambda: str(rng.randrange(10 ** rng.randint(1, 12))): 5,
        lambda: rng.choice(SPECIAL): 4,
        lambda: rng.choice(CODE): 2,
        lambda: rng.choice("a=- \n") * rng.randint(2, 70): 1,
    }
    parts = ["Start "]
    while size > 0:
        parts.append(rng.choices(list(kinds), list(kinds.values()))[0]() + rng.choice(GAPS))
        size -= len(parts[-1].encode())
    return "".join(parts)
